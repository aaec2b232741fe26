"""The routes that report: health, status and evidence."""

from aiohttp import web

from witness.core.jsontext import Json
from witness.report import status
from witness.store.store import Tx
from witness.web.site import SITE, admit, context, json_answer, number

routes = web.RouteTableDef()

_MAX_EVIDENCE = 1000


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    """Whether the node can do its work. A registry's faults do not make it unhealthy."""
    site = request.app[SITE]
    await site.ctx.store.read(lambda tx: tx.revisions.current)
    return json_answer({"ready": site.is_healthy, "failing": site.failing}, 200 if site.is_healthy else 503)


@routes.get("/v1/status")
async def node_status(request: web.Request) -> web.Response:
    ctx, offset, process = context(request), number(request, "offset", 0), request.app[SITE].process
    snapshot = await request.app[SITE].snapshots.get(
        ("status", offset),
        ctx,
        lambda tx: status.public_snapshot(ctx.config, tx, process, offset),
        lambda: admit(request, "read"),
    )
    return json_answer({"public_key": str(ctx.identity.key_at(ctx.clock.now()))} | snapshot)


@routes.get("/v1/evidence")
async def evidence(request: web.Request) -> web.Response:
    def collect(tx: Tx) -> Json:
        return {"evidence": [document for _, document in tx.incidents.evidence_after(0, _MAX_EVIDENCE)]}

    site = request.app[SITE]
    return json_answer(
        await site.snapshots.get("evidence", site.ctx, collect, lambda: admit(request, "read"))
    )
