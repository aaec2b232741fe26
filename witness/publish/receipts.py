"""Pushing our countersignatures to the registry, and publishing the receipts that it signs for them.

The registry keeps only a witness's largest head of each log, so after an outage only that one is sent.
"""

from functools import partial
from pathlib import Path

import structlog

from witness import incidents
from witness.compare import forks
from witness.config.schema import Config, RegistrySection
from witness.core.errors import Invalid, Outage
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.core.jsontext import Json, dumps, load_object
from witness.f916.client import Refused
from witness.f916.lines import COUNTERSIGNED, head_of
from witness.f916.receipts import Declined, push
from witness.intake.registry_poll import watches
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.signer.signedlines import read_line
from witness.store.lines import OURSELVES
from witness.store.store import Tx
from witness.system.clock import day_of
from witness.system.files import cause, locked, write_atomic
from witness.system.pace import Backoff
from witness.system.urls import folder_of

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


def receipts_folder(config: Config, origin: str) -> Path:
    return config.node.public_dir / "receipts" / folder_of(origin)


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
        for head, line in await self._ctx.store.read(self._owed) if self._id else ():
            try:
                await self._push(head, line)
            except Refused as refusal:
                trouble = ". ".join(filter(None, [str(refusal), _REMEDIES.get(refusal.status)]))
                if refusal.status != 422:  # the other logs would fare no better
                    break
            except (Outage, Invalid) as error:
                trouble = str(error)
                break
            except OSError as error:
                trouble = f"cannot keep a receipt: {cause(error)}"
                break
        self._backoff.record(worked=trouble is None)
        if trouble or self._troubled:
            await self._ctx.store.write(partial(self._report, trouble))
            self._troubled = bool(trouble)

    def _owed(self, tx: Tx) -> list[tuple[Head, Json]]:
        if forks.halting(tx, self._origin):
            return []
        released, owed = self._ctx.released, {}
        live = {state.head.log for state in tx.logs.of(self._origin) if not state.retired}
        for rev, text in tx.tips.changed(OURSELVES, 0, 2**31):
            fields = load_object(text, "a stored line")
            line = read_line(fields, text)
            if (
                line.log in live
                and line.status == COUNTERSIGNED
                and line.size
                and (released is None or rev <= released)
                and tx.values.get(f"pushed/{line.log}") != self._mark(fields)
            ):
                owed[line.log] = head_of(fields), fields
        return list(owed.values())

    def _mark(self, line: Json) -> Json:
        return {"witness_id": self._id, "key": line["witness_public_key"], "tree_size": line["tree_size"]}

    async def _push(self, head: Head, line: Json) -> None:
        ctx, watch = self._ctx, self._watch
        receipt = await push(watch.client, watch.pin, self._id, head, line["witness_sig"])
        if isinstance(receipt, Declined):
            event = "the registry declined a countersignature; is another node signing with this key?"
            logger.warning(event, log=str(head.log), size=head.size, reason=receipt.reason)
        else:
            record = {name: line[name] for name in ("registry", "log", "tree_size", "root")}
            record |= {"witness_id": self._id, "receipt": {"payload": receipt.payload, "sig": receipt.sig}}
            await ctx.blocking(partial(self._keep, dumps(record) + b"\n"))
        await ctx.store.write(lambda tx: tx.values.set(f"pushed/{head.log}", self._mark(line), public=True))

    def _keep(self, record: bytes) -> None:
        config = self._ctx.config
        path = receipts_folder(config, self._origin) / f"{day_of(self._ctx.clock.now())}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(config.node.state_dir / "receipts.lock"):
            kept = path.read_bytes() if path.exists() else b""
            if record not in kept:
                write_atomic(path, [kept, record])

    def _report(self, trouble: str | None, tx: Tx) -> None:
        detail = trouble and f"the registry has not taken our countersignatures: {trouble}"
        incidents.report(self._ctx, tx, Kind.PUBLISH_FAILED, detail, LogId(self._origin), _SUBJECT)
