"""Filling a bundle. Only the registry and the witness sources that the caller named are contacted."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.errors import Invalid, Outage
from witness.f916.dossier import EVENTS
from witness.system.clock import DAY, day_of
from witness.system.files import cause
from witness.system.http import Request
from witness.system.urls import origin_of
from witness.verify.bundle import Bundle, require_room
from witness.verify.feeds import files_in
from witness.verify.remote import Remote, pauses
from witness.verify.report import Mark, Report, Verdict
from witness.verify.run import examine, verify
from witness.verify.testimony import Testimony
from witness.verify.trust import Trust

MAX_FEED = 256 << 20
FEED_DEADLINE = 120.0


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
        for number, source in enumerate(sources, 1):
            folder = self.bundle.witnesses / str(number)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                if source.strip().lower().startswith(("http://", "https://")):
                    await self._download(source.strip(), folder)
                else:
                    _copy(Path(source), folder)
            except (Outage, Invalid) as error:
                self.problems.append(f"witness source {number}: {error}")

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

    async def _download(self, url: str, folder: Path) -> None:
        """A URL may hold a secret, so only its origin is ever shown."""
        origin, now = origin_of(url), self.remote.clock.now()
        url += "{date}.jsonl" if url.endswith("/") else ""
        names = [day_of(now - DAY), day_of(now)] if "{date}" in url else ["feed"]
        faults = []
        for name in names:
            path = folder / f"{name}.jsonl"
            try:
                await self._stream(url.replace("{date}", name), path)
            except Outage as error:
                path.unlink(missing_ok=True)
                faults.append(f"{origin}{'' if name == 'feed' else f', day {name}'}: {error}")
        # A witness may be a day old, or not yet have run today. Any other fault may hide a refusal.
        if len(faults) == len(names) or any(not fault.endswith("HTTP 404") for fault in faults):
            shutil.rmtree(folder)
            raise Outage("; ".join(faults))

    async def _stream(self, url: str, path: Path) -> None:
        async with self.remote.http.stream(Request(url, deadline=FEED_DEADLINE)) as stream:
            if stream.status != 200:
                raise Outage(f"it answered HTTP {stream.status}")
            with path.open("wb") as file:
                async for chunk in stream.chunks:
                    file.write(chunk)
                    if file.tell() > MAX_FEED:
                        raise Outage(f"it is larger than the limit of {MAX_FEED:,} bytes")


async def fetch_bundle(
    remote: Remote, handle: str, witnesses: Sequence[str], trust: Trust, folder: Path, wait: float = 0
) -> Report:
    """Save a bundle in `folder`, and verify it. The dossier is kept while the witnesses catch up with it."""
    require_room(folder)
    with TemporaryDirectory(prefix="witness-fetch-") as scratch:
        fetcher = Fetcher(remote, Bundle.create(Path(scratch), origin_of(remote.url), handle))
        await fetcher.dossier(handle)
        async for _ in pauses(remote.clock, wait):
            fetcher.problems.clear()
            await fetcher.witnesses(witnesses)
            await fetcher.bridges(trust)
            report = verify(fetcher.bundle.files(), trust)
            if report.verdict is not Verdict.WITNESS_UNUSABLE:
                break
        fetcher.bundle.save_as(folder)
    report.within(fetcher.bundle.folder)
    for problem in fetcher.problems:
        report.add(Mark.UNUSABLE, problem)
    if (served := report.facts.get("dossier")) and served["handle"].lower() != handle.lower():
        report.unusable(f"the registry served the dossier of {served['handle']!r}, not of {handle}")
    elif served and not served["complete"]:
        report.unusable("the registry did not serve every page")
    return report


def _copy(source: Path, folder: Path) -> None:
    if not (paths := files_in(source)):
        raise Invalid(f"the folder {source} holds no .jsonl file")
    for path in paths:
        copy = folder / (path.relative_to(source) if source.is_dir() else f"{path.stem}.jsonl")
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            original = path.open("rb")
        except OSError as error:
            raise Invalid(f"cannot read {cause(error)}") from None
        with original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)
