"""`/v1/countersignatures`: our lines after a cursor, the latest or those on one head, as a page or as events."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from witness.core.errors import LocalError
from witness.core.shapes import Count
from witness.f916.heads import read_log_name
from witness.publish.cursor import START, Cursor, Page, page
from witness.publish.selection import selection
from witness.publish.shapes import Lines
from witness.runtime.context import Context
from witness.runtime.jobs import Cue
from witness.system.urls import canonical_origin
from witness.web.routes import JSON, QUERIED, Answer, Parameter, Routes
from witness.web.site import Refusal, admit, caller, context, number

routes = Routes()

PAGE, MAX_PAGE = 100, 1000
MAX_STREAMS, MAX_STREAMS_EACH = 256, 32
LATEST = "latest"

_QUERY = (
    Parameter("query", "after", str, "The cursor of the last answer, like host:12, or latest", default=START),
    Parameter("query", "limit", Annotated[int, Meta(ge=1, le=MAX_PAGE)], "Lines", default=PAGE),
    Parameter("query", "registry", str, "Only the lines of this origin"),
    Parameter("query", "log", str, "With tree_size: only the lines on that head"),
    Parameter("query", "tree_size", Count, "With log"),
)
_PARAMETERS = [parameter.name for parameter in _QUERY]
_EVENTS = "text/event-stream"
_LOOK_AGAIN = 2.0  # another process's lines cue nothing here
_KEEP_ALIVE = 15.0
_STREAM_HEADERS = {
    "Content-Type": _EVENTS,
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


@routes.get(
    "/v1/countersignatures",
    "getCountersignatures",
    "Day-file lines after a cursor, as a page or as server-sent events",
    {
        **QUERIED,
        200: Answer(
            "A page; or, as Accept asks, events with a cursor as id and a Line as data",
            {JSON: Lines, _EVENTS: str},
        ),
        404: "There is no such registry",
    },
    [*_QUERY, Parameter("header", "Last-Event-ID", str, "A cursor, which goes before `after`")],
)
async def countersignatures(request: web.Request) -> web.StreamResponse:
    if unknown := request.query.keys() - _PARAMETERS:
        # A mistyped `after` would give the first page for ever.
        raise Refusal(400, f"the parameters are {', '.join(_PARAMETERS)}, not {min(unknown)[:40]!r}")
    resumed, after = request.headers.get("Last-Event-ID"), request.query.get("after", START)
    latest = (resumed or after) == LATEST
    cursor = Cursor() if latest else Cursor.parse(resumed or after)
    head = _head(request)
    registry = canonical_origin(request.query["registry"]) if "registry" in request.query else None
    if not 1 <= (limit := number(request, "limit", PAGE)) <= MAX_PAGE:
        raise Refusal(400, f"limit must be from 1 to {MAX_PAGE}")
    admit(request, "lines", 1 + limit // PAGE + bool(latest or head))
    ctx = context(request)
    configured = any(section.origin == registry for section in ctx.config.registry)
    if registry and not configured and not await ctx.store.read(lambda tx: tx.lines.last(registry)):
        raise Refusal(404, "this witness has no lines of that registry, and does not watch it")
    streamed = request.method == "GET" and _EVENTS in request.headers.get("Accept", "")
    if streamed and not head:
        with ctx.part(Streams).slot(caller(request)):
            first = await _select(ctx, registry, None) if latest else None
            return await _stream(request, ctx, cursor, registry, first)
    found = await (_select(ctx, registry, head) if latest or head else _read(ctx, cursor, registry, limit))
    return web.Response(body=found.body(), content_type=JSON, headers={"Cache-Control": "no-store"})


def _head(request: web.Request) -> tuple[str, int] | None:
    if not (named := request.query.keys() & {"log", "tree_size"}):
        return None
    if len(named) < 2 or "after" in request.query:
        raise Refusal(400, "one head is named by both log and tree_size, with no after")
    return read_log_name(request.query["log"]), number(request, "tree_size", 0)


async def _select(ctx: Context, registry: str | None, head: tuple[str, int] | None) -> Page:
    released = await ctx.signer.release()
    return await ctx.store.read(lambda tx: selection(tx, registry, head, released))


async def _read(ctx: Context, cursor: Cursor, registry: str | None, limit: int) -> Page:
    released = await ctx.signer.release()
    return await ctx.store.read(lambda tx: page(tx, cursor, registry, limit, released))


class Streams:
    """Counts the open streams, and wakes them."""

    def __init__(self, ctx: Context) -> None:
        self.news = asyncio.Event()  # set, and replaced, when lines may leave
        self._open: Counter[str] = Counter()
        ctx.listeners.append(self._on_cue)

    def _on_cue(self, cue: Cue) -> None:
        if cue is Cue.RELEASED:
            self.news.set()
            self.news = asyncio.Event()

    @contextmanager
    def slot(self, address: str) -> Iterator[None]:
        if self._open[address] >= MAX_STREAMS_EACH or self._open.total() >= MAX_STREAMS:
            raise Refusal(429, "too many open streams; read pages instead", {"Retry-After": "30"})
        self._open[address] += 1
        try:
            yield
        finally:
            self._open -= Counter([address])


async def _stream(
    request: web.Request, ctx: Context, cursor: Cursor, registry: str | None, first: Page | None
) -> web.StreamResponse:
    """Ends at a reload, a fault or a reader that has stalled. The reader then resumes from its last id."""
    response = web.StreamResponse(headers=_STREAM_HEADERS)

    async def send(data: bytes) -> float:
        async with asyncio.timeout(ctx.config.node.timeout):
            await response.write(data)
        return ctx.clock.monotonic()

    try:
        await response.prepare(request)
        sent_at = await send(b"retry: 2000\n\n")
        while request.transport and context(request) is ctx:
            news = ctx.part(Streams).news  # taken before the read, so that none is missed
            found, first = first or await _read(ctx, cursor, registry, PAGE), None
            if found.lines or ctx.clock.monotonic() - sent_at > _KEEP_ALIVE:
                sent_at = await send(b"".join(_events(cursor, found)) or b": alive\n\n")
            cursor = found.cursor
            if not found.more:
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), _LOOK_AGAIN)
    except (ConnectionError, TimeoutError, LocalError):
        if request.transport:
            request.transport.abort()
    return response


def _events(cursor: Cursor, found: Page) -> Iterator[bytes]:
    for line in found.lines:
        cursor = cursor.past(line)
        yield b"id: %s\ndata: %s\n\n" % (str(cursor).encode(), line.text)
