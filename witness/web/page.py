"""`/` and `/about`: the status page, and the page that the witness network asks for."""

from aiohttp import web

from witness.report import overview
from witness.report.about import about
from witness.store.store import Tx
from witness.web.routes import HTML, READ, Answer, Routes
from witness.web.site import SITE, Refusal, admit, context

routes = Routes()


@routes.get(
    "/",
    "getPage",
    "The status page",
    {**READ, 200: Answer("The page", {HTML: str})},
)
async def status_page(request: web.Request) -> web.Response:
    from witness.page import render

    site = request.app[SITE]
    ctx = site.ctx
    keys, process = overview.keys(ctx), site.process

    def read(tx: Tx) -> bytes:  # rendering is part of the reading, so that callers share that too
        found = overview.with_history(ctx, tx, overview.present(ctx, tx, process))
        return render(found | {"keys": keys, "has_about": bool(ctx.config.about)}).encode()

    return _page(await site.snapshots.get("page", ctx, read, lambda: admit(request, "read")))


@routes.get(
    "/about",
    "getAbout",
    "The witness's keys, URLs and log lists, for a log's operator",
    {**READ, 200: Answer("The page", {HTML: str}), 404: "The operator has set up none"},
)
async def about_page(request: web.Request) -> web.Response:
    from witness.page import render_about

    admit(request, "about")
    if not (found := about(context(request))):
        raise Refusal(404, "this witness has no about page: its configuration has no [about]")
    return _page(render_about(found).encode())


def _page(body: bytes) -> web.Response:
    from witness.page import policy

    headers = {"Content-Security-Policy": f"{policy()}; frame-ancestors 'none'", "Cache-Control": "no-cache"}
    return web.Response(body=body, content_type=HTML, charset="utf-8", headers=headers)
