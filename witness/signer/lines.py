"""Which lines the day files get, and chaining them. They go into the store; `public` writes them out."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from witness.core.ed25519 import PublicKey, Signer
from witness.core.errors import LocalError
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.f916 import lines
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.store.incidents import Incident
from witness.store.lines import OURSELVES, Line
from witness.store.store import Tx
from witness.system.clock import HOUR, day_of, iso


class _CannotSign(LocalError):
    """The key is out of reach. That stops countersigning, but must not undo an incident or its alert."""


def countersign(ctx: Context, tx: Tx, head: Head, proved_from: tuple[int, bytes] | None) -> None:
    """A line for a new head. An unchanged one gets it again on each new UTC day, and then hourly."""
    now = _line_time(tx, head.log.origin)
    match tx.tips.countersigned(OURSELVES, head.log):
        case (head.size, at) if day_of(at) == day_of(now) and now - at < HOUR:
            return
    _append(ctx, tx, head.log, head, lambda signer: lines.countersignature(head, proved_from, signer))


def countersign_prefix(ctx: Context, tx: Tx, head: Head) -> None:
    """A line for an earlier head of our history, unless the day files have gone beyond it."""
    if not (furthest := tx.tips.countersigned(OURSELVES, head.log)):
        return countersign(ctx, tx, head, None)
    size, at = furthest
    that_day = tx.lines.naming(head.log, day_of(at), lines.COUNTERSIGNED)
    line = next((line.fields for line in that_day if line.size == size), None)
    if size > head.size or not line or not tx.heads.standing(before := lines.head_of(line)).ours:
        return None
    if size == head.size:
        return countersign(ctx, tx, head, lines.proved_from(line))
    return countersign(ctx, tx, head, (size, before.root) if size else None)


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
    return [lines.head_of(line.fields) for line in tx.lines.naming(log, today, lines.COUNTERSIGNED)]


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
