"""Filling a bundle. Only the registry and the witness sources that the caller named are contacted."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.errors import Outage
from witness.f916.dossier import EVENTS
from witness.system.urls import origin_of
from witness.verify.bundle import Bundle, require_room
from witness.verify.remote import Remote
from witness.verify.report import Report, Verdict
from witness.verify.run import examine, verify
from witness.verify.sources import explained, gather
from witness.verify.testimony import Testimony
from witness.verify.trust import Trust


class Fetcher:
    def __init__(self, remote: Remote, bundle: Bundle) -> None:
        self.remote = remote
        self.bundle = bundle
        self.problems: list[str] = []  # what could not be had. The verdict shows whether it matters

    async def dossier(self, handle: str) -> None:
        """Raises `Outage`."""
        number = 0
        async for page in self.remote.pages(f"/api/record/{handle}", {}, "events_since"):
            number += 1
            self.bundle.write(f"record-{number:04}.json", page)

    async def witnesses(self, sources: Sequence[str]) -> None:
        """Each source is a file, a folder or a URL."""
        remote, bundle = self.remote, self.bundle
        failed = await gather(remote.http, sources, bundle.witnesses, remote.clock.now(), [bundle.origin()])
        self.problems += explained(failed)

    async def bridges(self, trust: Trust) -> None:
        """Link each page's head, and each witness's newest head, to the dossier's newest."""
        files = self.bundle.files()
        run = examine(files, trust)
        if not run.heads or not run.record or not run.record.heads:
            return
        *others, top = run.record.heads
        others += Testimony(files.witnesses, trust, run.heads, run.report).newest(EVENTS).values()
        for size in sorted({head.size for head in others} - {0, top.size}):
            old, new = sorted((size, top.size))
            if not (self.bundle.folder / (name := f"consistency-{old}-{new}.json")).exists():
                try:
                    query = {"log": EVENTS, "from": old, "to": new}
                    self.bundle.write(name, await self.remote.get("/api/checkpoint/consistency", query))
                except Outage as error:
                    self.problems.append(f"no proof from size {old} to {new}: {error}")


async def fetch_bundle(
    remote: Remote, handle: str, witnesses: Sequence[str], trust: Trust, folder: Path, wait: float = 0
) -> Report:
    """Save a bundle in `folder`, and verify it. The dossier is kept while the witnesses catch up with it."""
    require_room(folder)
    with TemporaryDirectory(prefix="witness-fetch-") as scratch:
        fetcher = Fetcher(remote, Bundle.create(Path(scratch), trust.origin or origin_of(remote.url), handle))
        await fetcher.dossier(handle)
        async for _ in remote.attempts(wait):
            fetcher.problems.clear()
            await fetcher.witnesses(witnesses)
            await fetcher.bridges(trust)
            report = verify(fetcher.bundle.files(), trust)
            if report.verdict is not Verdict.WITNESS_UNUSABLE:
                break
        fetcher.bundle.save_as(folder)
    report.within(fetcher.bundle.folder)
    report.missing(fetcher.problems)
    if (served := report.facts.get("dossier")) and served["handle"].lower() != handle.lower():
        report.unusable(f"the registry served the dossier of {served['handle']!r}, not of {handle}")
    elif served and not served["complete"]:
        report.unusable("the registry did not serve every page")
    return report
