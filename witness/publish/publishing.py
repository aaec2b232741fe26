"""Writing the public files and handing them to the publishers, in the order that held signatures need."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from functools import partial

from witness import incidents
from witness.compare import own_records
from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.publish import copies, records, recovered
from witness.publish.destination import Moved
from witness.publish.failures import FILES, report_delivery
from witness.publish.folder import PublicFiles
from witness.publish.publishers import Publisher, publishers
from witness.runtime.context import Context
from witness.runtime.jobs import RECOVER, Cue, Job, Stage
from witness.signer.fence import Stopped
from witness.signer.journal import Journal
from witness.signer.lines import lost_lines
from witness.signer.release import Damaged, Proposal, holds_back
from witness.store.lines import HELD
from witness.store.store import Tx
from witness.system.blocking import exclusive
from witness.system.files import cause
from witness.system.pace import Backoff

_RETRY = 10.0
_ATTEMPTS = 3  # against others who publish to the same place
_WAITS = "the command waits until read_back answers, since that copy may hold more than the recovered store"


def jobs(ctx: Context) -> list[Job]:
    publishing = ctx.part(Publishing)
    return [
        Job(RECOVER, Stage.PREPARE, 60, publishing.settle),
        Job("publish", Stage.PUBLISH, beat(ctx), publishing.run, (Cue.LINES, Cue.INCIDENTS)),
    ]


def beat(ctx: Context) -> float:
    """Pushed heads cue nothing. They reach the publishers at this interval, which grows with the journal."""
    return max(60.0 if ctx.config.log_list else 5.0, len(ctx.pins.logs) / 500)


async def update_files(ctx: Context) -> bool:
    """Recover from what others have put in `public_dir`, and then write it. False if the fence forbids that."""
    public = ctx.part(PublicFiles)
    async with public.exclusive():
        await records.take_changes(ctx)
        await records.repair(ctx)
        while True:
            try:
                return await public.write()
            except Damaged:
                if not await records.repair(ctx):
                    raise


class _Failed(Exception):
    def __init__(self, publisher: Publisher, error: Exception) -> None:
        self.publisher = publisher
        self.error = error


@contextmanager
def _blaming(publisher: Publisher) -> Iterator[None]:
    try:
        yield
    except (Outage, OSError) as error:
        raise _Failed(publisher, error) from error


async def _read_back(publisher: Publisher) -> str | None:
    """What is wrong with its public copy, if anything."""
    try:
        await publisher.confirm()
    except (Outage, OSError) as error:
        return cause(error)
    return None


class Publishing:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.publishers = publishers(ctx.config, ctx.http, ctx.clock, ctx.blocking)
        self._backoffs = {publisher.name: Backoff(ctx.clock, _RETRY) for publisher in self.publishers}
        in_turn = sorted(self.publishers, key=lambda publisher: not publisher.is_git)
        self.decider = next((publisher for publisher in in_turn if publisher.is_git), None)  # between twins
        # Held signatures wait for these.
        self._first = in_turn if ctx.signer.setup.publish_first else in_turn[: bool(self.decider)]

    async def settle(self) -> None:
        """Take from the git remote what the store lacks, before it polls. `run` reports it if that fails."""
        lacking = await self._ctx.store.read(self._lacks_records)
        if lacking and self.decider:
            with suppress(_Failed):
                async with self._turn_of(self.decider):
                    await self._consult(self.decider)

    def _lacks_records(self, tx: Tx) -> bool:
        trails = any(
            mark.origin in self._ctx.pins.registries
            and not tx.lines.after(mark.origin, mark.seq - 1, 1, HELD)
            for mark in tx.chains.after(-1)
        )
        return trails or self._ctx.signer.custodian.awaits_remote(tx)

    async def run(self) -> None:
        written = await self.write_files()
        if self._first:
            self._ctx.workers.start(f"publish {self._first[0].name}", partial(self._publish, self._first))
        if written:
            self._start_others()

    def _start_others(self) -> None:
        for publisher in self.publishers:
            if publisher not in self._first:
                self._ctx.workers.start(f"publish {publisher.name}", partial(self._publish, [publisher]))

    async def write_files(self) -> bool:
        try:
            written = await update_files(self._ctx)
        except (OSError, Invalid, Damaged) as error:
            await report_delivery(self._ctx, FILES, f"cannot write the public files: {cause(error)}")
            return False
        await report_delivery(self._ctx, FILES, None)
        self._ctx.cue(Cue.WRITTEN)
        return written

    def _turn_of(self, publisher: Publisher) -> AbstractAsyncContextManager[None]:
        """Nothing may come between a fetch and the push that rests on it, in any process."""
        return exclusive(self._ctx.config.node.state_dir / f"publishing-{publisher.name}.lock")

    async def _publish(self, group: list[Publisher]) -> None:
        ctx = self._ctx
        if not all(self._backoffs[each.name].due for each in (*self._first, *group)) or (
            ctx.daemon and group[0].resting
        ):
            return
        try:
            async with self._turn_of(group[0]):
                sent = await self._send(group)
            troubles = {publisher: await _read_back(publisher) for publisher in group if sent}
        except _Failed as failed:
            troubles = {failed.publisher: cause(failed.error)}
        for publisher, trouble in troubles.items():
            self._backoffs[publisher.name].record(worked=trouble is None)
            await report_delivery(ctx, publisher.name, trouble)

    async def _send(self, group: list[Publisher]) -> bool:
        """False if the fence, or a fault in `public_dir`, is in the way."""
        ctx, first = self._ctx, group is self._first
        stopped, waiting = await ctx.store.read(
            lambda tx: (isinstance(ctx.signer.fence(tx), Stopped), first and self._is_waiting(tx))
        )
        with _blaming(group[0]):
            if stopped or not (waiting or any([await each.has_news() for each in group])):
                return not stopped
        for _ in range(_ATTEMPTS - 1):
            try:
                return await self._attempt(group, first)
            except _Failed as failed:
                if not isinstance(failed.error, Moved):
                    raise
        return await self._attempt(group, first)

    def _is_waiting(self, tx: Tx) -> bool:
        return holds_back(tx) or tx.custody.get().pending or self._ctx.signer.custodian.awaits_remote(tx)

    async def _attempt(self, group: list[Publisher], first: bool) -> bool:
        ctx = self._ctx
        if self.decider and not first:  # a twin may have published here too, and only git can show that
            async with self._turn_of(self.decider):
                await self._consult(self.decider)
        held = {publisher: await self._consult(publisher) for publisher in group}
        ctx.signer.doubt_journal()
        async with (public := ctx.part(PublicFiles)).exclusive():
            await ctx.blocking(public.check_state)
        command = next((each for each in group if not each.is_git), None)  # it may copy any file
        damaged = await ctx.blocking(public.days.check_all) if command else []
        if not await self.write_files():
            return False
        if command and damaged and (left := await ctx.blocking(public.days.check_all)):
            remedy = "Put the publisher's copy in its place; only if there is no sound one, delete it"
            raise _Failed(
                command, Outage(f"{printable(left[0])} is damaged, and the store lacks its lines. {remedy}")
            )
        if first and await self._could_settle_too(held):
            if not await self._deliver(group, first, proposing=False):
                return False
            for publisher in group:  # a push rests on the commit that was last fetched
                await self._consult(publisher)
        return await self._deliver(group, first, proposing=first)

    async def _could_settle_too(self, held: dict[Publisher, Journal | None]) -> bool:
        """A journal that names no place settles a copy from any repository, so a second one must not keep it."""
        others = [journal for each, journal in held.items() if each.is_git and each is not self.decider]
        unnamed = any(journal and not journal.remote for journal in others)
        return unnamed and bool(await self._ctx.store.read(lambda tx: tx.custody.get().remote))

    async def _deliver(self, group: list[Publisher], first: bool, *, proposing: bool) -> bool:
        ctx, public = self._ctx, self._ctx.part(PublicFiles)
        with _blaming(group[0]):
            reach = await ctx.store.read(lambda tx: tx.custody.get().reach)
            proposal = await self._propose() if proposing else None
            if not (await ctx.signer.release()).is_level:
                return False
            overrides = public.overrides(proposal)
        for publisher in group:
            with _blaming(publisher):
                await publisher.send(overrides)
        if first:
            await ctx.store.write(partial(ctx.signer.custodian.sent, reach))
        if proposal:
            await ctx.store.write(
                lambda tx: own_records.follow_up(ctx, tx, ctx.signer.published(tx, proposal))
            )
            ctx.cue(Cue.RELEASED)
        if first and await self.write_files():
            self._start_others()
        return True

    async def _propose(self) -> Proposal | None:
        try:
            return await self._ctx.signer.propose()
        except Damaged:
            await self.write_files()
            return await self._ctx.signer.propose()

    async def _consult(self, publisher: Publisher) -> Journal | None:
        """Take in what a publisher holds, so that we never put an older record in its place."""
        ctx = self._ctx
        unread = await ctx.store.read(partial(recovered.unread, publisher.name))
        whole = unread is recovered.Unread.ALL
        with _blaming(publisher), copies.scratch_folder(ctx.config) as folder:
            try:
                fetched = await publisher.fetch(folder, whole=whole)
            except Outage as error:
                if publisher.is_git:
                    raise
                if unread:
                    raise Outage(
                        f"{_WAITS}: {error}. If that copy is gone for good, remove read_back"
                    ) from None
                return None  # a web server in front of a command; `confirm` reports it
            if fetched is None:
                return None
            found = await copies.take_in(ctx, folder, f"the publisher {publisher.name}")
            if foreign := fetched.changed.intersection(found.strange):
                raise Outage(
                    f"somebody else changed {printable(min(foreign))} on the remote, and our key did not sign "
                    "that. Nothing was overwritten; see docs/witness/runbook.md"
                )
            if publisher is self.decider:
                await ctx.signer.custodian.consulted(found.marks, fetched.remote, fetched.is_default)
        if found.journal and not (publisher.is_git or whole):
            await self._take_what_journal_lacks(publisher, found.journal)
        if unread:
            await ctx.store.write(partial(recovered.note_read, publisher.name))
        await ctx.store.write(lambda tx: incidents.report_fence(ctx, tx))
        return found.marks

    async def _take_what_journal_lacks(self, publisher: Publisher, journal: Journal) -> None:
        """Of a command's copy: lines that we gave up since it was published to, and another store's decisions."""
        ctx = self._ctx
        lost, run = await ctx.store.read(lambda tx: (_has_lost_since(tx, journal), tx.custody.get().run))
        if lost or journal.position.run != run:
            with _blaming(publisher), copies.scratch_folder(ctx.config) as folder:
                await (publisher.fetch(folder, whole=True) if lost else publisher.fetch_state(folder))
                await copies.take_in(ctx, folder, f"the publisher {publisher.name}")


def _has_lost_since(tx: Tx, journal: Journal) -> bool:
    return any(lost_lines(tx, mark.origin, mark.seq) for mark in journal.chains.values())
