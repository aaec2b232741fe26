"""Pushing our countersignatures to the registry, and publishing the receipts that it signs for them.

The registry keeps only a witness's largest head of each log, so after an outage only that one is sent.
"""

from functools import partial

import structlog

from witness import incidents
from witness.config.schema import RegistrySection
from witness.core.errors import Invalid, Outage
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.core.jsontext import Json, dumps
from witness.f916.client import Refused
from witness.f916.lines import COUNTERSIGNED, head_of
from witness.f916.receipts import Declined, push
from witness.intake.registry_poll import watches
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.signer import origins
from witness.signer.release import Released
from witness.store.store import Tx
from witness.system.clock import day_of
from witness.system.pace import Backoff

logger = structlog.get_logger()

_SUBJECT = "push"
_REMEDIES = {
    404: "Check witness_id",
    409: "Check witness_id",
    422: "Check witness_id; after a key rotation, run `witness register`",
}


def jobs(ctx: Context) -> list[Job]:
    # Also without a witness_id, to end the incident of one that was removed.
    return [
        Job(f"push {section.origin}", Stage.DELIVER, section.poll, Pusher(ctx, section).run, (Cue.RELEASED,))
        for section in ctx.config.registry
    ]


class Pusher:
    def __init__(self, ctx: Context, section: RegistrySection) -> None:
        self._ctx = ctx
        self._origin = str(section.origin)
        self._id = 0 if ctx.config.node.watch_only else section.witness_id or 0
        self._watch = ctx.part(watches)[self._origin]
        self._backoff = Backoff(ctx.clock, section.poll)
        self._troubled = True  # an earlier process may have left an incident open

    async def run(self) -> None:
        if not self._backoff.due:
            return
        trouble = None
        for head, line in await self._owed() if self._id else ():
            try:
                await self._push(head, line)
            except Refused as refusal:
                trouble = ". ".join(filter(None, [str(refusal), _REMEDIES.get(refusal.status)]))
                if refusal.status != 422:  # the other logs would fare no better
                    break
            except (Outage, Invalid) as error:
                trouble = str(error)
                break
        self._backoff.record(worked=trouble is None)
        if trouble or self._troubled:
            await self._ctx.store.write(partial(self._report, trouble))
            self._troubled = bool(trouble)

    async def _owed(self) -> list[tuple[Head, Json]]:
        return await self._ctx.store.read(partial(self._unsent, await self._ctx.signer.release()))

    def _unsent(self, released: Released, tx: Tx) -> list[tuple[Head, Json]]:
        if origins.halting(tx, self._ctx.pins, LogId(self._origin)):
            return []
        live, owed = {state.head.log for state in tx.logs.of(self._origin) if not state.retired}, {}
        for _, line in released.latest(tx):
            if line.log in live and line.status == COUNTERSIGNED and line.size:
                fields = line.fields
                if tx.values.get(f"pushed/{line.log}") != self._mark(fields):
                    owed[line.log] = head_of(fields), fields
        return list(owed.values())

    def _mark(self, line: Json) -> Json:
        return {"witness_id": self._id, "key": line["witness_public_key"], "tree_size": line["tree_size"]}

    async def _push(self, head: Head, line: Json) -> None:
        ctx, watch = self._ctx, self._watch
        receipt = await push(watch.client, watch.pin, self._id, head, line["witness_sig"])
        record = None
        if isinstance(receipt, Declined):
            event = "the registry declined a countersignature; is another node signing with this key?"
            logger.warning(event, log=str(head.log), size=head.size, reason=receipt.reason)
        else:
            record = {name: line[name] for name in ("registry", "log", "tree_size", "root")}
            record |= {"witness_id": self._id, "receipt": {"payload": receipt.payload, "sig": receipt.sig}}
        await ctx.store.write(partial(self._record, head, line, record))

    def _record(self, head: Head, line: Json, receipt: Json | None, tx: Tx) -> None:
        tx.values.set(f"pushed/{head.log}", self._mark(line), public=True)
        if receipt:
            tx.receipts.add(self._origin, day_of(tx.now), dumps(receipt))

    def _report(self, trouble: str | None, tx: Tx) -> None:
        detail = trouble and f"the registry has not taken our countersignatures: {trouble}"
        incidents.report(self._ctx, tx, Kind.PUBLISH_FAILED, detail, LogId(self._origin), _SUBJECT)
