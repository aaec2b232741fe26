"""Filling a bundle. Only the registry and the witness sources that the caller named are contacted."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.errors import Outage
from witness.f916.dossier import EVENTS
from witness.system.urls import origin_of
from witness.verify.bundle import Bundle, page_name, proof_name, require_room
from witness.verify.remote import Remote, is_final
from witness.verify.report import Report, Verdict
from witness.verify.run import page_heads, verify
from witness.verify.sources import explained, gather, given_names
from witness.verify.testimony import Testimony
from witness.verify.trust import Trust


class Fetcher:
    def __init__(self, remote: Remote, bundle: Bundle) -> None:
        self.remote = remote
        self.bundle = bundle
        self.problems: list[str] = []  # what could not be had. The verdict shows whether it matters
        self.unanswered = False  # whether a proof is missing that the registry may yet give

    async def dossier(self, handle: str, number: int = 0, since: int = 0) -> None:
        """Its pages after the first `number`, which end with the event `since`. Raises `Outage`."""
        async for page in self.remote.pages(f"/api/record/{handle}", {}, "events_since", since):
            number += 1
            self.bundle.write(page_name(number), page)

    async def witnesses(self, sources: Sequence[str]) -> None:
        """Each source is a file, a folder or a URL."""
        remote, bundle = self.remote, self.bundle
        failed = await gather(remote.http, sources, bundle.witnesses, remote.clock.now(), [bundle.origin()])
        self.problems += explained(failed, sources)

    async def bridges(self, trust: Trust) -> set[int]:
        """Link each page's head to the next, and each witness's newest to the last. Gives the witnesses' sizes."""
        files = self.bundle.files()
        heads, sizes = page_heads(files, trust)
        if not heads or not sizes:
            return set()
        newest = Testimony(files.witnesses, trust, heads, Report()).newest(EVENTS)
        witnessed = {head.size for head in newest.values()}
        for ends in (*pairwise(sizes), *((size, sizes[-1]) for size in sorted(witnessed))):
            old, new = sorted(ends)
            if 0 < old < new and not (self.bundle.folder / (name := proof_name(old, new))).exists():
                try:
                    query = {"log": EVENTS, "from": old, "to": new}
                    self.bundle.write(name, await self.remote.get("/api/checkpoint/consistency", query))
                except Outage as error:
                    self.problems.append(f"no proof from size {old} to {new}: {error}")
                    self.unanswered |= not is_final(error)
        return witnessed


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
    report.within(fetcher.bundle.folder, given_names(fetcher.bundle.witnesses, witnesses))
    report.missing(fetcher.problems)
    if (served := report.facts.get("dossier")) and served["handle"].lower() != handle.lower():
        report.unusable(f"the registry served the dossier of {served['handle']!r}, not of {handle}")
    elif served and not served["complete"]:
        report.unusable("the registry did not serve every page")
    return report
