"""Explaining a fork on request: with what the log serves now, and which branch that is."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from witness.config.logs import LogSection
from witness.config.schema import RegistrySection
from witness.config.values import BaseUrl
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.core.judge import Behind, Extends, Forks, Proof, Unproven, judge
from witness.explain import explaining, rows
from witness.explain.fork import Fork
from witness.explain.side import Side, Source, Tree
from witness.explain.tiles import ServedTree
from witness.f916.rows import has_rows
from witness.mirror import Mirror, Mismatch, Progress, Unavailable
from witness.mirror.folder import mirrors_of
from witness.runtime.context import Context
from witness.store.incidents import Incident


@dataclass
class _Served:
    """What one address of the log gave."""

    head: Head | None = None
    proof: Proof | None = None  # between that and our last head
    sources: list[Source] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)

    async def take(
        self, head: Head, last: Head | None, prove: Callable[[int, int], Awaitable[Proof]]
    ) -> None:
        self.head = head
        if last and isinstance(judge(last, head), Unproven):
            try:
                self.proof = await prove(min(last.size, head.size), max(last.size, head.size))
            except (Outage, Invalid) as trouble:
                self.troubles.append(f"no consistency proof: {trouble}")


async def ask(ctx: Context, incident: Incident, url: str | None, progress: Progress | None) -> Json:
    """`url` is another address of the log, which may still serve the branch that its own does not."""
    log = incident.log
    state = await ctx.store.read(lambda tx: tx.logs.get(log))
    last = state.head if state else None
    async with AsyncExitStack() as stack:
        asked = [own := await stack.enter_async_context(_served(ctx, log, last, None, progress))]
        if url:
            asked.append(other := await stack.enter_async_context(_served(ctx, log, None, url, progress)))
            own.troubles += [f"at {url}: {trouble}" for trouble in other.troubles]
        heads = [each.head for each in asked if each.head]
        sources = [source for each in asked for source in each.sources]
        fork, whole = await explaining.explain(ctx, incident, heads, sources)
        return whole | {"now": await _now(fork, last, own), "troubles": own.troubles}


@asynccontextmanager
async def _served(
    ctx: Context, log: LogId, last: Head | None, url: str | None, progress: Progress | None
) -> AsyncIterator[_Served]:
    served, address = _Served(), {"url": BaseUrl(url)} if url else {}
    registry = next((each for each in ctx.config.registry if log.name and each.origin == log.origin), None)
    polled = next((each for each in ctx.config.log if each.pin.log == log and (each.url or url)), None)
    with ExitStack() as stack:
        try:
            if registry:
                folder = mirrors_of(ctx.config.node.state_dir, log.origin)
                if url or not registry.mirror:
                    folder = Path(stack.enter_context(TemporaryDirectory(prefix="witness-")))
                await _of_registry(ctx, replace(registry, **address), log, last, folder, progress, served)
                if has_rows(log.name):
                    served.sources = stack.enter_context(rows.mirrored(folder / log.name))
            elif polled:
                await _of_log(ctx, replace(polled, **address), last, served)
            else:
                served.troubles.append("the configuration has no address of this log")
        except (Outage, Invalid) as trouble:
            served.troubles.append(f"no newest head: {trouble}")
        yield served


async def _of_registry(
    ctx: Context,
    section: RegistrySection,
    log: LogId,
    last: Head | None,
    folder: Path,
    progress: Progress | None,
    served: _Served,
) -> None:
    client, pin = section.client(ctx.http, ctx.clock), ctx.pins.registries[log.origin]
    listed = [
        row
        for row in (await client.checkpoint()).rows
        if isinstance(row, dict) and row.get("log") == log.name
    ]
    if not listed:
        raise Outage("the registry no longer lists this log")
    head = max(map(pin.open, listed), key=lambda head: head.size)
    await served.take(head, last, partial(client.proof, pin, log.name))
    outcome = await Mirror(folder, log, client, progress, clock=ctx.clock).follow(head, last)
    if isinstance(outcome, Mismatch | Unavailable):
        served.troubles.append(f"its rows were not all read: {outcome.detail}")


async def _of_log(ctx: Context, section: LogSection, last: Head | None, served: _Served) -> None:
    client = section.client(ctx.http, ctx.clock)
    if (head := ctx.pins.open_note(await client.checkpoint())).log != section.pin.log:
        raise Invalid("its checkpoint is of another log")
    await served.take(head, last, client.proof)
    if tiled := explaining.tiled(ctx.config, head.log, section.url):
        served.sources = [ServedTree(explaining.tile_server(ctx, tiled), head.size)]


async def _now(fork: Fork, last: Head | None, served: _Served) -> Json:
    """Whether the log's newest head extends our last. That decides whether this key can sign it again."""
    head, extends, by = served.head, None, None
    if head and last:
        verdict, by = (
            judge(last, head, served.proof),
            "its consistency proof" if served.proof else "their roots alone",
        )
        if isinstance(verdict, Extends | Forks):
            extends = isinstance(verdict, Extends)
        elif not isinstance(verdict, Behind):
            extends, by = await _by_entries(fork, last, head, served.sources), "its entries' hashes"
    if not head or not last:
        said = "The log gave no newest head." if last else "This node has signed no head of this log."
    else:
        ours = f"our last head ({last})"
        is_same = (head.size, head.root) == (last.size, last.root)
        follows = f"newest head is {ours}" if is_same else f"newest head ({head}) extends {ours}"
        said = {
            True: f"The log keeps our branch: its {follows}{'' if is_same else f', by {by}'}.",
            False: f"The log has left our branch: its newest head ({head}) contradicts {ours}, by {by}.",
            None: f"Undecided: nothing proves that the log's newest head ({head}) extends or contradicts {ours}.",
        }[extends]
        if extends and last.size <= fork.high and fork.ours is None:
            said = f"The log's {follows}, which may be from before the fork."
    return {
        "tree_size": head.size if head else None,
        "root": head.root.hex() if head else None,
        "extends_our_head": extends,
        "summary": said,
    }


async def _by_entries(fork: Fork, last: Head, head: Head, sources: Sequence[Source]) -> bool | None:
    """For a log that gives no proof."""
    smaller, larger = sorted(Tree(each.size, each.root) for each in (last, head))
    sides = [Side.of(larger), *(side for side in fork.sides if side.head == larger)]
    await sides[0].find(larger, sources)
    for side in sides:
        if root := await side.root_at(smaller.size, sources):
            return False if root != smaller.root else (True if head.size > last.size else None)
    ends = {side.head for side in fork.sides}
    return False if ends == {smaller, larger} else None
