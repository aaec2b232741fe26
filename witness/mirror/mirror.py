"""Following one log: which branch to extend, when to start another, and what its rows come to.

Invariants:
- A branch answers for a head only if it has that head's root, so no unsigned row is ever believed.
- Leaves that a signed head has confirmed are never overwritten, and the branch of `keep` is never dropped.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from witness.core.errors import Outage
from witness.core.head import Head, LogId
from witness.core.judge import Proof
from witness.core.wording import counted
from witness.f916.client import RegistryClient
from witness.f916.rows import has_rows
from witness.mirror.branch import Branch, Doubt
from witness.mirror.folder import MirrorFolder
from witness.mirror.outcomes import Broken, CatchingUp, Mismatch, Outcome, Reproduced, Unavailable
from witness.mirror.reading import Flaw, OtherBranch, Position, read
from witness.system.clock import Clock, iso
from witness.system.files import cause

MAX_BRANCHES = 3  # the one that we signed, the one last confirmed, and one being read
MAX_LEAVES = 100_000_000  # 6.4 GB a branch

Progress = Callable[[LogId, int, int], None]  # leaves read and in all; equal once a reading ends, well or not


class Mirror:
    def __init__(
        self,
        folder: Path,
        log: LogId,
        client: RegistryClient,
        progress: Progress | None = None,
        *,
        clock: Clock | None = None,
    ) -> None:
        self._log = log
        self._client = client
        self._progress = progress or (lambda *_: None)
        self._clock = clock or Clock()
        # The registry chooses a log's name, so only one that we know may become a path.
        self._folder = MirrorFolder(folder / (log.name if has_rows(log.name) else "unknown"))
        self._turn = asyncio.Lock()

    @property
    def size(self) -> int:
        """The leaves held on the current branch."""
        self._folder.load()
        return self._folder.branches[0].read.size if self._folder.branches else 0

    def proof(self, size: int, head: Head) -> Proof | None:
        """From `size` to `head`, with the root at `size`, if a branch that we hold reproduces `head`."""
        self._folder.load()
        branch = self._folder.holder(head) if 0 <= size <= head.size else None
        return self._folder.proof(branch, size, head) if branch else None

    def prefixes(self, heads: Sequence[Head], larger: Head) -> list[Head] | None:
        """Those that are proper prefixes of `larger`, if a branch that we hold reproduces it."""
        self._folder.load()
        branch = self._folder.holder(larger)
        return self._folder.prefixes(branch, heads, larger) if branch else None

    async def follow(
        self,
        head: Head,
        keep: Head | None = None,
        resolved: Collection[int] = (),
        seconds: float | None = None,
    ) -> Outcome:
        """Read rows until a branch reproduces `head`. It may be cancelled, and then resumes next time.

        `keep` is the head that we last signed. `resolved` names leaves whose break is known.
        After `seconds` it stops, and says how far it has come.
        """
        if not has_rows(self._log.name):
            return Unavailable("the registry has no known route for this log's rows")
        if head.size > MAX_LEAVES:
            return Unavailable(f"the log has {head.size:,} leaves; the limit is {MAX_LEAVES:,}")
        if head.size == 0:
            return Reproduced()
        try:
            self._folder.load()
            branch = self._folder.holder(head)
            if branch and not branch.doubt and (outcome := self._verdict(branch, head, resolved)):
                return outcome
            async with asyncio.timeout(seconds), self._turn:
                with self._folder.writing():
                    for _ in range(2):  # a branch that turns out to be damaged is dropped and read anew
                        if outcome := await self._follow(head, keep, resolved):
                            return outcome
            return Unavailable("the disk does not give back what was written to it")
        except TimeoutError:
            read = max((b.read.size for b in self._folder.branches if b.read.size <= head.size), default=0)
            return CatchingUp(f"it is catching up: {read:,} of {counted(head.size, 'row')} read")
        except BlockingIOError:
            return Unavailable("another process is reading the rows")
        except OSError as error:
            return Unavailable(f"cannot keep the rows: {cause(error)}")
        except Outage as error:
            return Unavailable(str(error))

    async def _follow(self, head: Head, keep: Head | None, resolved: Collection[int]) -> Outcome | None:
        found = self._folder.holder(head) or await self._find(head, keep)
        if not isinstance(found, Branch):
            return found
        first = _first_break(found, head, resolved)
        if found.doubt and found.doubt.start.size < (first.before.size if first else head.size):
            with suppress(Outage):  # the doubt stands until the registry clears it
                await self._read_again(found, head, resolved)
        return self._verdict(found, head, resolved)

    def _verdict(self, branch: Branch, head: Head, resolved: Collection[int]) -> Outcome | None:
        """What the rows of a branch that holds `head` come to. None if its file is damaged."""
        first, doubt = _first_break(branch, head, resolved), branch.doubt
        detail = (
            doubt.detail if doubt and doubt.start.size < (first.before.size if first else head.size) else None
        )
        if first:
            evidence = self._folder.evidence(branch, first, head)
            return Broken(evidence, detail) if evidence else None
        return Mismatch(detail) if detail else Reproduced()

    async def _find(self, head: Head, keep: Head | None) -> Branch | Mismatch | Unavailable:
        """Try to grow each branch into `head`: as it stands, then without its unconfirmed rows."""
        folder = self._folder
        # Asked once: a pause that one of these readings causes must not starve those after it.
        allowed = folder.rest.allowance(self._clock.now())
        for branch in [branch for branch in folder.branches if branch.confirmed.size < head.size]:
            if branch.read.size > branch.confirmed.size:
                if await self._extend(branch, head):
                    return self._confirm(branch, keep)
                if not self._rewind(branch, keep):
                    continue
            if branch.read.size and head.size - branch.read.size <= allowed:
                if await self._extend(branch, head):
                    return self._confirm(branch, keep)
                self._rewind(branch, keep)
        if head.size > allowed:
            if folder.rest.mismatch:
                return Mismatch(folder.rest.mismatch)
            return Unavailable(f"the rows keep changing; they are read anew at {iso(folder.rest.until)}")
        return await self._start_anew(head, keep)

    async def _start_anew(self, head: Head, keep: Head | None) -> Branch | Mismatch | Unavailable:
        folder = self._folder
        for empty in [branch for branch in folder.branches if not branch.read.size]:
            folder.drop(empty)
        if len(folder.branches) >= MAX_BRANCHES:
            kept = self._folder.holder(keep) if keep else None
            self._discard(next(branch for branch in reversed(folder.branches) if branch is not kept))
        branch = folder.add()
        if await self._extend(branch, head):
            return self._confirm(branch, keep)
        index, flaw = branch.unconfirmed_flaw() or (None, "each links to the one before")
        outcome: Mismatch | Unavailable = Mismatch(f"the rows do not give the signed head ({head}): {flaw}")
        if index == 0 and branch.read.size < head.size and branch.breaks and branch.breaks[0].row_id > 1:
            outcome = Unavailable("the registry does not serve the log's first rows")
        folder.rest.mismatch = outcome.detail if isinstance(outcome, Mismatch) else None
        self._rewind(branch, keep)
        return outcome

    async def _extend(self, branch: Branch, head: Head) -> bool:
        """Whether the rows after `branch` make it `head`. Raises `Outage` if they are good, but too few."""
        if branch.read.size >= head.size:
            return False
        try:
            async for stretch in read(self._client, self._log.name, branch.read, head.size):
                self._folder.append(branch, stretch)
                if branch.read.size < head.size:
                    self._progress(self._log, branch.read.size, head.size)
        except OtherBranch:
            return False
        finally:
            self._progress(self._log, head.size, head.size)
        if branch.read.size < head.size and not branch.unconfirmed_flaw():
            raise Outage(
                f"the rows end after {branch.read.size:,} of the head's {counted(head.size, 'leaf', 'leaves')}"
            )
        return self._folder.holds(branch, head)

    def _confirm(self, branch: Branch, keep: Head | None) -> Branch:
        """Make it the current branch, and drop any whose confirmed leaves it has too."""
        folder = self._folder
        branch.confirmed, branch.confirmed_rows_end = branch.read, branch.rows_end
        folder.rest.mismatch = None
        folder.branches.sort(key=lambda other: other is not branch)
        for other in folder.branches[1:]:
            size = other.confirmed.size or other.read.size
            covered = folder.root(other, size) == folder.root(branch, size)
            if covered and (folder.holds(branch, keep) or not folder.holds(other, keep)):
                self._discard(other)
        folder.save()
        return branch

    def _rewind(self, branch: Branch, keep: Head | None) -> bool:
        """Forget its unconfirmed rows, unless they are the only ones that we have of `keep`."""
        if keep and keep.size > branch.confirmed.size and self._folder.holder(keep) is branch:
            return False
        self._folder.rest.waste(branch.read.size - branch.confirmed.size, self._clock.now())
        branch.rewind()
        if not branch.read.size:
            self._folder.drop(branch)
        self._folder.save()
        return True

    def _discard(self, branch: Branch) -> None:
        self._folder.rest.waste(branch.read.size, self._clock.now())
        self._folder.drop(branch)

    async def _read_again(self, branch: Branch, head: Head, resolved: Collection[int]) -> None:
        """Clear the doubted rows, up to the first page that is still bad."""
        folder, doubt = self._folder, branch.doubt
        assert doubt
        if not doubt.start.size and doubt.end > folder.rest.allowance(self._clock.now()):
            return
        try:
            async for stretch in read(self._client, self._log.name, doubt.start, min(doubt.end, head.size)):
                if not folder.has_leaves(branch, stretch):
                    return
                cleared = branch.review(doubt, stretch, resolved)
                folder.save()
                if not cleared:
                    return
        except OtherBranch:  # no hash covers an id, so the one that we resume from may be what was spoiled
            branch.doubt = Doubt(Position(), doubt.end, doubt.detail)
            folder.rest.waste(doubt.start.size, self._clock.now())
            folder.save()


def _first_break(branch: Branch, head: Head, resolved: Collection[int]) -> Flaw | None:
    covered = (flaw for flaw in branch.breaks if flaw.before.size < head.size)
    return next((flaw for flaw in covered if flaw.before.size not in resolved), None)
