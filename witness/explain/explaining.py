"""Explaining each fork in a running node, keeping the result with its incident, and telling the operator."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec.structs import replace

from witness import incidents
from witness.config import watches
from witness.config.logs import LogSection
from witness.config.schema import Config
from witness.config.values import BaseUrl
from witness.core.findings import Kind
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.explain import rows
from witness.explain.account import Format, account, brief
from witness.explain.fork import Fork
from witness.explain.recent import Recent
from witness.explain.side import Source, Tree
from witness.explain.tiles import Leaves, ServedTree, TileServer
from witness.f916.rows import has_rows
from witness.mirror.folder import mirrors_of
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.store.explanations import Attempt
from witness.store.incidents import Incident
from witness.store.questions import REGISTRY
from witness.store.store import Tx
from witness.system.clock import HOUR
from witness.watch.source import Paths
from witness.watch.tiles import LAYOUTS

_INTERVAL = 30.0
_HEADS = 4  # of those that conflict with ours, and of those that the log has shown and not linked
_TOLD = "explained/"  # and an incident: 1 once its channels have heard what was read, 2 once they have a comparison


def jobs(ctx: Context) -> list[Job]:
    found = [
        Job("explain", Stage.EXPLAIN, _INTERVAL, partial(_explain_due, ctx), (Cue.INCIDENTS, Cue.QUESTIONS))
    ]
    for target in watches.logs_of(ctx.config):
        if section := _with_tiles(target.source):
            work = partial(_keep_recent, ctx, section)
            found.append(Job(f"tiles {target.log}", Stage.EXPLAIN, section.poll, work, side=True))
    return found


def tiled(config: Config, log: LogId, url: BaseUrl | None = None) -> LogSection | None:
    """Its `[[log]]`, if it serves tiles: at its own address, or at this one."""
    found = (target.source for target in watches.logs_of(config) if target.log == log)
    return _with_tiles(next(found, None), url)


def _with_tiles(section: object, url: BaseUrl | None = None) -> LogSection | None:
    if isinstance(section, LogSection) and (url or section.url) and section.api in LAYOUTS:
        return replace(section, url=url or section.url)
    return None


def tile_server(ctx: Context, section: LogSection) -> TileServer:
    return TileServer(
        Paths(ctx.http, str(section.url), ctx.clock), LAYOUTS[section.api], ctx.workers.budget * 2 / 3
    )


def _mirror_of(config: Config, log: LogId) -> Path:
    return mirrors_of(config.node.state_dir, log.origin) / log.name


def format_of(config: Config, log: LogId) -> Format:
    if log.name:
        return rows.Rows(log.name)
    known = (target.format for target in watches.logs_of(config) if target.log == log)
    return Leaves(next(known, watches.Format.OPAQUE))


def kept_fork(tx: Tx, incident: Incident) -> Fork:
    """Of the incident's first evidence."""
    if kept := tx.explanations.branches(incident.id):
        return msgspec.msgpack.decode(kept, type=Fork)
    return Fork.proved_by(tx.incidents.evidence_of(incident.id)[0])


async def explain(
    ctx: Context, incident: Incident, newest: Sequence[Head] = (), more: Sequence[Source] = ()
) -> tuple[Fork, Json]:
    """Read what can be read now, add it to what was kept, and keep that."""
    log, format = incident.log, format_of(ctx.config, incident.log)
    fork, known = await ctx.store.read(lambda tx: (kept_fork(tx, incident), _heads(tx, incident)))
    heads = [*known, *(Tree(head.size, head.root) for head in newest if incident.closed_at is None)]

    async def ours_up_to(size: int) -> Tree | None:
        head = await ctx.store.read(lambda tx: tx.heads.ours_up_to(log, size))
        return Tree(head.size, head.root) if head else None

    with _sources(ctx, log, [*heads, *(side.head for side in fork.sides)]) as found:
        inputs = _inputs(ctx.config, log, known)
        await fork.locate(heads, ours_up_to, sources := [*found, *more])
        await fork.read(sources, format.leaf_of, format.most)
    whole, packed = await ctx.blocking(lambda: (account(fork, format), msgspec.msgpack.encode(fork)))

    def keep(tx: Tx) -> None:
        kept = tx.explanations.branches(incident.id)
        # Another process may have read more meanwhile, from a source that is gone by now.
        if kept and kept != packed and _extent(msgspec.msgpack.decode(kept, type=Fork)) > _extent(fork):
            return
        tx.explanations.keep(incident.id, Attempt(tx.now, inputs, whole["complete"]), brief(whole), packed)
        if kept != packed:
            ctx.cue(Cue.INCIDENTS, tx)
        _tell(ctx, tx, incident.id)

    await ctx.store.write(keep)
    return fork, whole


def _extent(fork: Fork) -> tuple[int, int]:
    return fork.low - fork.high, sum(len(side.entries) for side in fork.sides)


@contextmanager
def _sources(ctx: Context, log: LogId, heads: Sequence[Tree]) -> Iterator[list[Source]]:
    if has_rows(log.name):
        with rows.mirrored(_mirror_of(ctx.config, log)) as branches:
            yield branches
    elif section := tiled(ctx.config, log):
        server, sizes = tile_server(ctx, section), sorted({head.size for head in heads}, reverse=True)
        yield [Recent(ctx.config.node.state_dir, log.origin), *(ServedTree(server, size) for size in sizes)]
    else:
        yield []


def _heads(tx: Tx, incident: Incident) -> list[Tree]:
    """Those to which a branch may have grown. Once a fork is resolved, what follows is no part of it."""
    if incident.closed_at is not None:
        return []
    log, last = incident.log, tx.logs.get(incident.log)
    shown = [question.head for question in tx.questions.of_log(log) if question.asker == REGISTRY]
    found = [
        *([last.head] if last else []),
        *tx.heads.conflicts_above(log, 0, None, _HEADS),
        *shown[-_HEADS:],
    ]
    return [Tree(head.size, head.root) for head in found]


def _inputs(config: Config, log: LogId, heads: Sequence[Tree]) -> str:
    sizes = rows.confirmed_sizes(_mirror_of(config, log)) if has_rows(log.name) else []
    return sha256(repr((sorted(heads), sizes)).encode()).hexdigest()[:16]


async def _explain_due(ctx: Context) -> None:
    def due(tx: Tx) -> list[tuple[Incident, bool]]:
        forks = (i for i in tx.incidents.diverged() if i.kind is Kind.SPLIT_VIEW and not i.former_key)
        return [(i, read) for i in forks if (read := _is_due(ctx.config, tx, i)) or _news(ctx.config, tx, i)]

    for incident, read in await ctx.store.read(due):
        if read:
            ctx.workers.start(f"explain {incident.id}", partial(explain, ctx, incident), side=True)
        else:
            await ctx.store.write(partial(_tell, ctx, id=incident.id))


def _is_due(config: Config, tx: Tx, incident: Incident) -> bool:
    """At each new head for `patience`, and then hourly while anything is missing."""
    if not (last := tx.explanations.attempt(incident.id)):
        return bool(tx.incidents.evidence_of(incident.id))
    if incident.closed_at is not None:
        return False
    if tx.now - incident.opened_at > config.node.patience * 1000:
        return not last.complete and not 0 <= tx.now - last.at < HOUR
    retry = not last.complete and not 0 <= tx.now - last.at < HOUR / 12
    return retry or last.inputs != _inputs(config, incident.log, _heads(tx, incident))


def _news(config: Config, tx: Tx, incident: Incident) -> int:
    """Less than a comparison waits for `alert_after`, since the other branch may be on its way."""
    if incident.closed_at is not None or not (found := tx.explanations.brief(incident.id)):
        return 0
    has_read = found["common"] is not None or any(branch["entry_count"] for branch in found["branches"])
    waited = tx.now - incident.opened_at >= config.node.outage_grace * 1000
    worth = 2 if found["compared"] else int(has_read and waited)
    return worth if worth > tx.values.get(_TOLD + incident.id, 0) else 0


def _tell(ctx: Context, tx: Tx, id: str) -> None:
    if (incident := tx.incidents.get(id)) and (worth := _news(ctx.config, tx, incident)):
        tx.values.set(_TOLD + id, worth, public=True)  # so that the next runner does not tell it again
        incidents.tell_explained(ctx, tx, incident)


async def _keep_recent(ctx: Context, section: LogSection) -> None:
    log = section.pin.log
    state = await ctx.store.read(lambda tx: tx.logs.get(log))
    if not state or state.retired or not state.head.size or not ctx.provers[log.origin].reachable:
        return
    last, recent = state.head, await ctx.blocking(partial(Recent, ctx.config.node.state_dir, log.origin))
    if recent.head != (last.size, last.root) and await recent.follow(
        last, ServedTree(tile_server(ctx, section), last.size)
    ):
        with suppress(OSError):  # it is only a cache
            await ctx.blocking(recent.save)
