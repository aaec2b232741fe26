"""`/`: the status page."""

from aiohttp import web

from witness.report import overview
from witness.store.store import Tx
from witness.web.site import SITE, admit

routes = web.RouteTableDef()


@routes.get("/")
async def status_page(request: web.Request) -> web.Response:
    from witness.page import policy, render

    site = request.app[SITE]
    ctx = site.ctx
    keys, process = overview.keys(ctx), site.process

    def read(tx: Tx) -> bytes:  # rendering is part of the reading, so that callers share that too
        return render(
            overview.with_history(ctx, tx, overview.present(ctx, tx, process)) | {"keys": keys}
        ).encode()

    body = await site.snapshots.get("page", ctx, read, lambda: admit(request, "read"))
    headers = {"Content-Security-Policy": f"{policy()}; frame-ancestors 'none'", "Cache-Control": "no-cache"}
    return web.Response(body=body, content_type="text/html", charset="utf-8", headers=headers)
