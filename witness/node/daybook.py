"""Which lines the day files get, and chaining them. They go into the store; `public` writes them out."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import LocalError
from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import Json, load_object
from witness.f916 import lines
from witness.node.context import Context
from witness.node.lanes import Cue
from witness.store.incidents import Incident
from witness.store.lines import OURSELVES, Line
from witness.store.logs import LogState
from witness.store.store import Tx
from witness.system.clock import day_of, iso

_REPEAT = 3_600_000


class _CannotSign(LocalError):
    """The key is out of reach. That stops countersigning, but must not undo an incident or its alert."""


def countersign(ctx: Context, tx: Tx, state: LogState) -> None:
    """A line for a new head. An unchanged one gets it again on each new UTC day, and then hourly."""
    head, now = state.head, _line_time(tx, state.head.log.origin)
    match tx.tips.countersigned(OURSELVES, head.log):
        case (head.size, at) if day_of(at) == day_of(now) and now - at < _REPEAT:
            return
    _append(ctx, tx, head.log, head, lambda signer: lines.countersignature(head, state.proved_from, signer))


def suspect(ctx: Context, tx: Tx, incident: Incident, offered: Json | None) -> None:
    fields = lines.suspicion(incident.log, incident.kind, incident.detail, offered, incident.id)
    with suppress(_CannotSign):
        _append(ctx, tx, incident.log, None, lambda _: fields)


def refuse(ctx: Context, tx: Tx, head: Head, halts: Sequence[Incident]) -> None:
    """Refuse a head in today's file, once, if one of these open incidents is about its log."""
    incident = next((incident for incident in halts if incident.log == head.log), None)
    today = day_of(_line_time(tx, head.log.origin))
    if incident and not tx.lines.names(head, today, lines.REFUSED_FORK):
        with suppress(_CannotSign):  # upkeep writes it later
            _append(ctx, tx, head.log, head, lambda _: lines.refusal(head, incident.kind, incident.id))


def signed_today(tx: Tx, log: LogId) -> list[Head]:
    today = day_of(_line_time(tx, log.origin))
    return [head_of(line) for line in tx.lines.naming(log, today, lines.COUNTERSIGNED)]


def head_of(line: Line) -> Head:
    """The head that a countersignature line of ours names."""
    fields = load_object(line.text, "a stored line")
    stamp = Stamp(fields["created_at"], fields["registry_sig"])
    return Head(line.log, fields["tree_size"], bytes.fromhex(fields["root"]), stamp)


def _line_time(tx: Tx, origin: str) -> int:
    """`at` never goes backwards, whatever the clock does."""
    tip = tx.lines.tip(origin)
    return max(tx.now, tip.at) if tip else tx.now


def _append(ctx: Context, tx: Tx, log: LogId, head: Head | None, fields: Callable[[Signer], Json]) -> None:
    if ctx.config.node.watch_only or log.origin not in ctx.pins.registries:
        return
    tip, at = tx.lines.tip(log.origin), _line_time(tx, log.origin)
    seq, prev = (tip.seq + 1, lines.line_hash(tip.text)) if tip else (1, lines.NO_LINE)
    today = tx.lines.days(log.origin, since=day_of(at))
    try:
        signer = _finishing(ctx, today[0].witness_key) if today else ctx.identity.signer(at)
        content = fields(signer)
        text = lines.seal_line(content, iso(at), seq, prev, signer)
    except LocalError as error:
        raise _CannotSign(error) from None
    size, root = (head.size, head.root) if head else (None, None)
    keep(ctx, tx, Line(log, seq, at, content["status"], size, root, text), signer.public_key)


def keep(ctx: Context, tx: Tx, line: Line, key: PublicKey) -> bool:
    """False if another line has its place in the chain."""
    added = tx.lines.add(line, str(key))
    tx.tips.offer(OURSELVES, line, countersigned=line.status == lines.COUNTERSIGNED)
    ctx.cue(Cue.LINES, tx)
    if ctx.released is None:
        ctx.cue(Cue.RELEASED, tx)
    return added


def _finishing(ctx: Context, key: str) -> Signer:
    """A day file is finished by the key that began it, since `verify.mjs` fails on a mix."""
    if signer := ctx.identity.signer_of(PublicKey.parse(key)):
        return signer
    raise LocalError(
        f"today's day file was begun by the key {key}, which we no longer hold. "
        "Put that key back, or wait for UTC midnight."
    )
