"""Writing the public files, handing them to the publishers, and reporting when either fails."""

from functools import partial

from msgspec.structs import replace

from witness.config.outputs import names_of
from witness.core.errors import Invalid, Outage
from witness.core.findings import NO_LOG, Finding, Kind
from witness.node import incidents
from witness.node.context import Context
from witness.node.dayfiles import PublicFiles
from witness.node.lanes import Cue, Job, Stage
from witness.node.publishers import Publisher, publishers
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
        self._sent = dict.fromkeys(self._backoffs, 0)

    async def run(self) -> None:
        if await self.write_files():
            for publisher in self.publishers:
                self._ctx.lanes.start(f"publish {publisher.name}", partial(self._send, publisher))

    async def write_files(self) -> bool:
        try:
            self._written = await self._ctx.part(PublicFiles).write()
        except (OSError, Invalid) as error:
            reason = cause(error) if isinstance(error, OSError) else error
            await report_delivery(self._ctx, FILES, f"cannot write the public files: {reason}")
            return False
        await report_delivery(self._ctx, FILES, None)
        self._ctx.cue(Cue.WRITTEN)
        return True

    async def _send(self, publisher: Publisher) -> None:
        ctx, backoff, written = self._ctx, self._backoffs[publisher.name], self._written
        if not backoff.due or (ctx.daemon and publisher.resting):
            return
        try:
            await publisher.publish()
        except Outage as outage:
            backoff.record(worked=False)
            await report_delivery(ctx, publisher.name, str(outage))
            return
        backoff.record(worked=True)
        self._sent[publisher.name] = written
        if ctx.released is not None and (everywhere := min(self._sent.values())) > ctx.released:
            ctx.released = everywhere
            ctx.cue(Cue.RELEASED)
        await report_delivery(ctx, publisher.name, None)


async def report_delivery(ctx: Context, subject: str, trouble: str | None) -> None:
    if trouble:
        finding = Finding(Kind.PUBLISH_FAILED, trouble, subject=subject)
        await ctx.store.write(lambda tx: incidents.note(ctx, tx, finding))
    else:
        await ctx.store.write(lambda tx: incidents.clear(ctx, tx, [Kind.PUBLISH_FAILED], subject=subject))


def close_removed(ctx: Context, tx: Tx) -> None:
    """Nothing else would end the incident of a publisher or subscriber that has left the configuration."""
    subjects = {FILES, *names_of(ctx.config.publish), *(entry.subject for entry in ctx.config.subscriber)}
    for incident in tx.incidents.open_of(NO_LOG):
        if incident.kind is Kind.PUBLISH_FAILED and incident.subject not in subjects:
            incidents.close(ctx, tx, replace(incident, resolution="It left the configuration."), "resolved")
