"""`public_dir` as a whole: keeping it level with what the signer has released."""

from contextlib import AbstractAsyncContextManager, suppress
from hashlib import sha256

from witness.core.errors import Invalid
from witness.publish import state
from witness.publish.dayfiles import DayFiles
from witness.publish.evidencefiles import EvidenceFiles
from witness.publish.feedfile import FeedFiles
from witness.publish.receiptfiles import ReceiptFiles
from witness.runtime.context import Context
from witness.signer import journal
from witness.signer.release import Proposal
from witness.system import files
from witness.system.blocking import exclusive
from witness.system.files import Mark, mark_of


class PublicFiles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.root = ctx.config.node.public_dir
        self.days = DayFiles(ctx)
        self.feeds = FeedFiles(ctx)
        self.evidence = EvidenceFiles(ctx)
        self.receipts = ReceiptFiles(ctx)
        self._state = self.root / state.FILE
        # state.json as we last read or wrote it
        self._mark: Mark | None = None
        self._digest = b""  # of what it says
        self._hash = b""  # of its bytes
        self._rev: int | None = None  # the store's, when that matched it

    def exclusive(self) -> AbstractAsyncContextManager[None]:
        """Held while reading the store and writing a file, so that no process writes an older view last."""
        return exclusive(self._ctx.config.node.state_dir / "files.lock")

    @property
    def state_is_unread(self) -> bool:
        return mark_of(self._state) != self._mark

    def note_state_read(self, mark: Mark | None, published: state.Published | None) -> None:
        self._mark, self._digest, self._rev = mark, published.digest if published else b"", None

    async def write(self) -> bool:
        """False if the fence forbids it. The caller holds the lock. Raises `OSError`, `Invalid` or `Damaged`."""
        released = await self._ctx.signer.release()
        if released.trouble:
            raise Invalid(released.trouble)
        if released.is_level:
            try:
                await self.days.write(released)
                await self.feeds.write(released)
                await self.evidence.write()
                await self.receipts.write()
            finally:  # it holds the incident that says why those failed
                await self._write_state()
            self._ctx.identity.publish()
        return released.is_level

    async def _write_state(self) -> None:
        ctx, intact = self._ctx, self._state.exists()
        if intact and self._rev == await ctx.store.read(lambda tx: tx.revisions.current):
            return
        rev, body = await ctx.store.read(lambda tx: (tx.revisions.current, state.stored_body(tx)))
        signer = await ctx.store.read(ctx.signer.for_state)
        digest = state.digest_of(body, signer.public_key)
        if not intact or digest != self._digest:
            files.sweep_drafts(self.root, state.FILE)
            files.sweep_drafts(self.root, "index.html")
            await ctx.blocking(lambda: self._replace_state(state.seal(rev, body, signer)))
        self._mark, self._digest, self._rev = mark_of(self._state), digest, rev

    def _replace_state(self, parts: list[bytes]) -> None:
        files.write_atomic(self._state, parts)
        self._hash = state.hash_of(parts)

    def check_state(self) -> None:
        """Have it read again if its bytes have changed, which a disk can do and leave its time alone."""
        with suppress(OSError):
            if (found := sha256(self._state.read_bytes()).digest()) != self._hash:
                self._mark, self._hash = None, found

    def overrides(self, proposal: Proposal | None) -> dict[str, bytes]:
        """What a publisher sends in the place of the files here. The journal grows while it is read."""
        if proposal:
            return {journal.FILE: proposal.content, **dict(self.days.proposed(proposal))}
        content = (self.root / journal.FILE).read_bytes()
        return {journal.FILE: content[: content.rfind(b"\n") + 1]}
