"""Writing the public files, handing them to the publishers, and reporting when either fails."""

from contextlib import nullcontext
from functools import partial

from witness import incidents
from witness.config.outputs import names_of
from witness.core.errors import Invalid, Outage
from witness.core.findings import NO_LOG, Kind
from witness.publish.folder import PublicFiles
from witness.publish.publishers import Publisher, publishers
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.signer import gate
from witness.store.store import Tx
from witness.system.files import cause
from witness.system.pace import Backoff

FILES = "public_dir"  # as the subject of an incident

_RETRY = 10.0


def jobs(ctx: Context) -> list[Job]:
    return [Job("publish", Stage.PUBLISH, beat(ctx), ctx.part(Publishing).run, (Cue.LINES, Cue.INCIDENTS))]


def beat(ctx: Context) -> float:
    """Pushed heads cue nothing. They reach state.json at this interval, which grows with that file."""
    return max(60.0 if ctx.config.log_list else 5.0, len(ctx.pins.logs) / 500)


class Publishing:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self.publishers = publishers(ctx.config, ctx.http, ctx.clock)
        self._backoffs = {publisher.name: Backoff(ctx.clock, _RETRY) for publisher in self.publishers}
        self._written = 0  # the revision that public_dir has reached

    async def run(self) -> None:
        if not await self.write_files():
            return
        if self._ctx.released is not None:
            self._ctx.workers.start("publish in turn", self._send_in_turn)
        else:
            for publisher in self.publishers:
                self._ctx.workers.start(f"publish {publisher.name}", partial(self._send, publisher))

    async def _send_in_turn(self) -> None:
        """Our files may be an old copy. A git remote would refuse them then, so it is asked first."""
        ctx = self._ctx
        # The files stand still meanwhile, so that no publisher gets a line which the first has not taken.
        async with ctx.part(PublicFiles).exclusive() if len(self.publishers) > 1 else nullcontext():
            written = self._written
            for publisher in sorted(self.publishers, key=lambda publisher: not publisher.is_git):
                if not await self._send(publisher):
                    return
        if self.publishers:
            await ctx.part(PublicFiles).catch_up()  # a pull may be why they took the files
            ctx.released = await ctx.store.write(lambda tx: gate.release(ctx, tx, written))
            ctx.cue(Cue.RELEASED)

    async def write_files(self) -> bool:
        try:
            self._written = await self._ctx.part(PublicFiles).write()
        except (OSError, Invalid) as error:
            await report_delivery(self._ctx, FILES, f"cannot write the public files: {cause(error)}")
            return False
        await report_delivery(self._ctx, FILES, None)
        self._ctx.cue(Cue.WRITTEN)
        return True

    async def _send(self, publisher: Publisher) -> bool:
        ctx, backoff = self._ctx, self._backoffs[publisher.name]
        if not backoff.due or (ctx.daemon and publisher.resting):
            return False
        trouble = None
        try:
            await publisher.publish()
        except Outage as outage:
            trouble = str(outage)
        backoff.record(worked=trouble is None)
        await report_delivery(ctx, publisher.name, trouble)
        return trouble is None


async def report_delivery(ctx: Context, subject: str, trouble: str | None) -> None:
    await ctx.store.write(lambda tx: incidents.report(ctx, tx, Kind.PUBLISH_FAILED, trouble, subject=subject))


def close_removed(ctx: Context, tx: Tx) -> None:
    subjects = {FILES, *names_of(ctx.config.publish), *(entry.subject for entry in ctx.config.subscriber)}
    for incident in tx.incidents.open_of(NO_LOG):
        if incident.kind is Kind.PUBLISH_FAILED and incident.subject not in subjects:
            incidents.abandon(ctx, tx, incident)
