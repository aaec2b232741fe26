"""What every route needs: the running node, bounded bodies, and JSON answers."""

import asyncio
from dataclasses import dataclass, field
from typing import TypedDict

from aiohttp import web

from witness.core.jsontext import dumps
from witness.incidents.faults import Faults
from witness.report.health import Process
from witness.runtime.context import Context
from witness.web.snapshots import Snapshots
from witness.web.strangers import Strangers

MAX_POST = 1 << 20


@dataclass
class Site:
    ctx: Context  # replaced when the configuration is reloaded
    ready: asyncio.Event  # set once the node may sign
    strangers: Strangers = field(default_factory=Strangers)
    snapshots: Snapshots = field(default_factory=Snapshots)
    description: bytes = b""  # /openapi.json, once it has been asked for

    @property
    def failing(self) -> list[str]:
        return self.ctx.part(Faults).failing

    @property
    def process(self) -> Process:
        return Process(serving=True, failing=self.failing)

    @property
    def is_healthy(self) -> bool:
        return self.ready.is_set() and not self.failing


SITE = web.AppKey("site", Site)


class Error(TypedDict):
    error: str


class Refusal(Exception):
    """Ends a request with a status and `{"error": text}`."""

    def __init__(self, status: int, text: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.status = status
        self.headers = headers


def context(request: web.Request) -> Context:
    return request.app[SITE].ctx


def json_answer(body: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(status=status, body=dumps(body), content_type="application/json", headers=headers)


def caller(request: web.Request) -> str:
    forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
    return Strangers.address(request.remote or "", forwarded, context(request).config.node.trusted_proxies)


def admit(request: web.Request, purpose: str, cost: int = 1) -> None:
    """Charge a stranger's request to its allowance, or refuse it."""
    site = request.app[SITE]
    if not site.strangers.admit(caller(request), purpose, cost, site.ctx.clock.monotonic()):
        raise Refusal(429, "too many requests; slow down", {"Retry-After": "1"})


async def body_of(request: web.Request, limit: int = MAX_POST) -> bytes:
    too_large = f"the body is larger than the limit of {limit:,} bytes"
    if (request.content_length or 0) > limit:
        raise Refusal(413, too_large)
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Refusal(415, "the body must not be compressed")
    body = bytearray()
    try:
        if request.content.is_eof() and request.content_length:  # it is all here, so it needs no deadline
            return request.content.read_nowait()
        if request.transport is None and not request.content.is_eof():  # it left before we began
            raise ConnectionResetError
        async with asyncio.timeout(context(request).config.node.timeout):
            while chunk := await request.content.readany():
                body += chunk
                if len(body) > limit:
                    raise Refusal(413, too_large)
        return bytes(body)
    except TimeoutError:
        raise Refusal(408, "the body did not arrive in time") from None
    except (ConnectionError, web.RequestPayloadError):
        raise Refusal(400, "the body is cut off") from None
    finally:
        body.clear()  # an error's traceback would keep it until the next full collection


def number(request: web.Request, name: str, default: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isascii() and text.isdigit() and len(text) <= 16):
        raise Refusal(400, f"{name} must be a whole number")
    return int(text)
