"""Serving `public_dir`."""

from html import escape
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from witness.web.site import Refusal, context

routes = web.RouteTableDef()

_TYPES = {
    ".jsonl": "text/plain; charset=utf-8",
    ".json": "application/json",
    ".html": "text/html; charset=utf-8",
}


@routes.get("/public/{path:.*}")
async def published(request: web.Request) -> web.StreamResponse:
    ctx = context(request)
    root, wanted = ctx.config.node.public_dir.resolve(), request.match_info["path"]
    try:
        path = (root / wanted).resolve()
        # Dot names are drafts and a clone's .git; a link may lead out of the folder.
        hidden = any(part.startswith(".") for part in (*Path(wanted).parts, *path.relative_to(root).parts))
        if not hidden and path.is_file():
            kind = _TYPES.get(path.suffix, "application/octet-stream")
            return web.FileResponse(path, headers={"Content-Type": kind, "Cache-Control": "no-cache"})
        if not hidden and path.is_dir():
            return _listing(path, wanted)
    except (ValueError, OSError, RuntimeError):
        pass
    raise Refusal(404, "there is no such file")


def _listing(folder: Path, wanted: str) -> web.Response:
    base = "" if not wanted or wanted.endswith("/") else quote(folder.name) + "/"
    names = sorted(entry.name + "/" * entry.is_dir() for entry in folder.iterdir() if entry.name[0] != ".")
    items = "".join(f'<li><a href="./{base}{quote(name)}">{escape(name)}</a></li>\n' for name in names)
    page = f'<!doctype html>\n<meta charset="utf-8">\n<title>/public/{escape(wanted)}</title>\n<ul>\n{items}</ul>\n'
    return web.Response(text=page, content_type="text/html")
