"""The routes that report: health, status and evidence."""

from typing import Annotated

from aiohttp import web
from msgspec.structs import asdict

from witness.core.jsontext import Json
from witness.core.shapes import Count, Key, Shape, built_from_one_of
from witness.evidence.shapes import Evidence
from witness.report import status
from witness.store.store import Tx
from witness.web.routes import JSON, QUERIED, READ, Answer, Parameter, Routes
from witness.web.site import SITE, Error, admit, context, json_answer, number

routes = Routes()

_MAX_EVIDENCE = 1000


class Health(Shape):
    ready: bool
    failing: list[str]


class Status(status.Snapshot):
    public_key: Key  # it comes first, since the others are keyword-only


class HeldEvidence(Shape):
    evidence: list[Evidence]


_Unhealthy = Annotated[Json, built_from_one_of("Unhealthy", Health, Error)]


@routes.get(
    "/healthz",
    "getHealth",
    "Whether the node can do its work. A registry's faults do not make it unhealthy",
    {
        200: Answer("It is ready", {JSON: Health}),
        503: Answer("It is starting, or its work fails", {JSON: _Unhealthy}),
    },
)
async def health(request: web.Request) -> web.Response:
    site = request.app[SITE]
    await site.ctx.store.read(lambda tx: tx.revisions.current)
    return json_answer(Health(site.is_healthy, site.failing).json(), 200 if site.is_healthy else 503)


@routes.get(
    "/v1/status",
    "getStatus",
    "The verdict, the logs, the peers and the open incidents",
    {**QUERIED, 200: Answer(f"With at most {status.MAX_LOGS} logs", {JSON: Status})},
    [Parameter("query", "offset", Count, "How many logs to skip")],
)
async def node_status(request: web.Request) -> web.Response:
    ctx, offset, process = context(request), number(request, "offset", 0), request.app[SITE].process
    snapshot = await request.app[SITE].snapshots.get(
        ("status", offset),
        ctx,
        lambda tx: status.public_snapshot(ctx.config, tx, process, offset),
        lambda: admit(request, "read"),
    )
    return json_answer(Status(str(ctx.identity.key_at(ctx.clock.now())), **asdict(snapshot)).json())


@routes.get(
    "/v1/evidence",
    "getEvidence",
    "The evidence that this node holds, of resolved incidents too",
    {**READ, 200: Answer(f"The newest {_MAX_EVIDENCE:,} pieces, oldest first", {JSON: HeldEvidence})},
)
async def evidence(request: web.Request) -> web.Response:
    def collect(tx: Tx) -> Json:
        return HeldEvidence(tx.incidents.newest_evidence(_MAX_EVIDENCE)).json()

    site = request.app[SITE]
    return json_answer(
        await site.snapshots.get("evidence", site.ctx, collect, lambda: admit(request, "read"))
    )
