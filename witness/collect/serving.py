"""Serving a collector's file and its status."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256

from aiohttp import web

from witness.collect.collector import Collector
from witness.config.values import Listen
from witness.core.jsontext import Json, dumps
from witness.system.http import DEADLINE
from witness.web.listener import serve

_HEADERS = {
    "Cache-Control": "no-cache",
    "Access-Control-Allow-Origin": "*",
    "X-Content-Type-Options": "nosniff",
}


def _json(body: Json, status: int) -> web.Response:
    return web.Response(status=status, body=dumps(body), content_type="application/json", headers=_HEADERS)


def _application(collector: Collector) -> web.Application:
    async def file(request: web.Request) -> web.Response:
        if request.match_info["name"] != collector.out.name:
            return _json({"error": f"the routes are /{collector.out.name} and /v1/status"}, 404)
        if not (text := collector.text):
            return _json({"error": "nothing has been collected yet"}, 503)
        if "lead" in request.query and not (text := collector.text_for(request.query["lead"])):
            return _json({"error": "lead must be the name or the key of a pinned witness"}, 400)
        headers = _HEADERS | {"ETag": f'"{sha256(text).hexdigest()[:32]}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(body=text, content_type="text/plain", charset="utf-8", headers=headers)

    async def status(_: web.Request) -> web.Response:
        if not (found := collector.status):
            return _json({"error": "nothing has been collected yet"}, 503)
        return _json(found.json(), 200 if found.witnessed else 503)

    app = web.Application()
    app.add_routes([web.get("/v1/status", status), web.get("/{name:.*}", file)])
    return app


@asynccontextmanager
async def serving(collector: Collector, listen: Listen) -> AsyncIterator[str]:
    """Gives the URL."""
    async with serve(_application(collector), listen, DEADLINE, "--listen") as listener:
        yield listener.url
