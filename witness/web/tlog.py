"""The routes of a C2SP witness (c2sp.org/tlog-witness): the one place where an outcome becomes a status."""

import asyncio
import math
from contextlib import suppress

from aiohttp import web

from witness.c2sp.heads import BadEmptyTree
from witness.c2sp.protocol import MAX_REQUEST, SIZE_TYPE
from witness.core.errors import BadSignature, Invalid, UnknownLog
from witness.core.shapes import Hash
from witness.core.wording import counted
from witness.intake import subtrees
from witness.intake.pushes import Conflict, Cosigned, Inconsistent, NotSigning, OverQuota, Pushes
from witness.intake.tlogs import Tlogs
from witness.signer.subtrees import Withheld
from witness.web.routes import NO_STORE, PLAIN, POSTED, Answer, Parameter, Routes
from witness.web.site import SITE, Error, Refusal, Site, admit, body_of, context, json_answer

routes = Routes()

_TEXT = {"Content-Type": "text/plain; charset=utf-8"}
_STATUSES = {UnknownLog: 404, BadSignature: 403, BadEmptyTree: 422}
_START_WAIT = 5.0  # a log that is refused may stay away for long, so a starting node lets it wait
_WITHHELD = {
    Withheld.FENCED: (503, "the witness is not signing; see /v1/status"),
    Withheld.NO_KEY: (404, "this witness signs no subtrees, since it makes no ML-DSA-44 cosignatures"),
    Withheld.HALTED: (422, "this log is retired, or halted by evidence of misbehaviour; see /v1/evidence"),
    Withheld.NOT_OURS: (
        403,
        "the witness holds no record of that checkpoint; use the newest that it cosigned",
    ),
    Withheld.UNPROVEN: (422, "the proof does not lead from the subtree to the checkpoint"),
}


async def _require_cosigning(site: Site) -> None:
    if not site.ready.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(site.ready.wait(), _START_WAIT)
    if not site.ready.is_set():
        raise Refusal(503, "the witness is starting", {"Retry-After": "5"})
    if site.ctx.config.node.watch_only or site.ctx.config.node.publish_first:
        raise Refusal(503, "this node takes no pushes: it runs with watch_only or publish_first")


@routes.post(
    "/add-checkpoint",
    "addCheckpoint",
    "Ask for cosignatures of a checkpoint (c2sp.org/tlog-witness)",
    {
        **POSTED,
        200: Answer("The cosignature lines", {PLAIN: str}),
        400: "It is malformed, or the old size is larger than the checkpoint's",
        403: "No pinned key of the log signed it",
        404: "The log is unknown",
        409: Answer("The old size is not that of our last head, which this gives", {SIZE_TYPE: str}),
        422: "It is not proved to extend our last head, or the log is halted or retired",
        429: "The log has used its qpd; see Retry-After",
        503: "The witness is starting, takes no pushes, or cannot use its store or its key",
    },
    body={PLAIN: str},
)
async def add_checkpoint(request: web.Request) -> web.Response:
    site, body = request.app[SITE], await body_of(request, MAX_REQUEST)
    await _require_cosigning(site)
    pushes = site.ctx.part(Pushes)
    answer = await _answer(pushes, body)
    pushes.answers[answer.status] += 1
    return answer


async def _answer(pushes: Pushes, body: bytes) -> web.Response:
    try:
        outcome = await pushes.add_checkpoint(body)
    except Invalid as error:
        return json_answer(Error(error=str(error)), _STATUSES.get(type(error), 400))
    match outcome:
        case Cosigned(lines):
            return web.Response(body=lines.encode(), headers=_TEXT)
        case NotSigning(reason):
            return json_answer(Error(error=reason), 503, {"Retry-After": "30"})
        case Conflict(size):
            return web.Response(status=409, body=b"%d\n" % size, headers={"Content-Type": SIZE_TYPE})
        case Inconsistent(reason):
            return json_answer(Error(error=reason), 422)
        case OverQuota(qpd, wait):
            error_text = f"this log may grow {counted(qpd, 'time')} a day"
            return json_answer(Error(error=error_text), 429, {"Retry-After": str(math.ceil(wait))})


@routes.post(
    "/sign-subtree",
    "signSubtree",
    "Ask for a cosignature of a subtree of a checkpoint that we cosigned (c2sp.org/tlog-witness)",
    {
        **POSTED,
        200: Answer("The ML-DSA-44 cosignature line", {PLAIN: str}),
        400: "It is malformed, or the range is no subtree of the checkpoint",
        403: "The checkpoint lacks our cosignature, or we hold no record of it",
        404: "The log is unknown, or this witness makes no ML-DSA-44 cosignatures",
        422: "The proof fails, or the log is halted or retired",
        503: "The witness is starting, is not signing, or cannot use its store or its key",
    },
    body={PLAIN: str},
)
async def sign_subtree(request: web.Request) -> web.Response:
    site, body = request.app[SITE], await body_of(request, MAX_REQUEST)
    admit(request, "subtree")  # all that a request needs is public, so anybody can make us sign
    await _require_cosigning(site)
    try:
        outcome = await subtrees.sign_subtree(site.ctx, body)
    except Invalid as error:
        raise Refusal(_STATUSES.get(type(error), 400), str(error)) from None
    if isinstance(outcome, Withheld):
        status, text = _WITHHELD[outcome]
        raise Refusal(status, text, {"Retry-After": "30"} if status == 503 else None)
    return web.Response(body=outcome.encode(), headers=_TEXT)


@routes.get(
    "/{origin_hash:[0-9a-f]{64}}/checkpoint",
    "getCheckpoint",
    "The newest checkpoint that this witness cosigned (c2sp.org/tlog-witness)",
    {**NO_STORE, 200: Answer("A signed note", {PLAIN: str}), 404: "It has cosigned none"},
    [Parameter("path", "origin_hash", Hash, "The SHA-256 of the log's origin", required=True)],
)
async def monitor(request: web.Request) -> web.Response:
    note = await context(request).part(Tlogs).cosigned(request.match_info["origin_hash"])
    if note is None:
        raise Refusal(404, "this witness has cosigned no checkpoint of that log")
    return web.Response(body=note.encode(), headers=_TEXT | {"Cache-Control": "no-cache"})
