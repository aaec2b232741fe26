"""Serving `public_dir`."""

from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web

from witness.web.routes import ANY, Answer, Parameter, Routes
from witness.web.site import Refusal, context

routes = Routes()

_TYPES = {
    ".jsonl": "text/plain; charset=utf-8",
    ".json": "application/json",
    ".html": "text/html; charset=utf-8",
}
_LISTING = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<style>{style}</style>
<h1>{title}</h1>
<ul>
{items}</ul>
"""
_STYLE = (
    "body{max-width:48rem;margin:auto;padding:1rem;font:1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}"
    "h1{font-size:1.25rem}ul{padding:0;list-style:none}a{display:block;padding:.625rem 0;border-top:1px solid #8885}"
)


@routes.get(
    "/public/{path:.*}",
    "getPublished",
    "The published files. Range and conditional requests work",
    {
        200: Answer("The file, or a folder's listing", {ANY: Any}),
        206: Answer("Part of the file", {ANY: Any}),
        304: Answer("It has not changed"),
        404: "There is no such file",
        416: Answer("The range is past the end"),
    },
    [Parameter("path", "path", str, "Within public_dir; it may hold slashes", required=True)],
)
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
    page = _LISTING.format(title=f"/public/{escape(wanted)}", style=_STYLE, items=items)
    return web.Response(text=page, content_type="text/html")
