"""The routes by which heads and evidence come in. Each gets a status or yields evidence, and nothing else."""

from typing import Literal, TypedDict

from aiohttp import web

from gossip.messages import KEY_HEADER, ROUTE, SIGNATURE_HEADER, Message
from witness.compare import forks, questions
from witness.compare.owners import Owners
from witness.compare.peers import Peers
from witness.core.jsontext import loads
from witness.core.shapes import Key
from witness.evidence.file import open_evidence, summary
from witness.evidence.shapes import Evidence, Head
from witness.store.heads import Standing
from witness.store.questions import STRANGER
from witness.web.routes import JSON, POSTED, Answer, Parameter, Routes
from witness.web.site import Refusal, admit, body_of, context, json_answer

routes = Routes()

_EXCHANGE_COST, _DEAREST = 10, 150
_BYTES_A_TOKEN = 1500  # about six heads to verify
_SIGNED_BY = (
    Parameter("header", KEY_HEADER, Key, "The sender's key", required=True),
    Parameter("header", SIGNATURE_HEADER, str, "Its signature", required=True),
)


class HeadCompared(TypedDict):
    result: Literal["agrees", "differs"]


class HeadWaiting(TypedDict):
    result: Literal["not compared"]


class EvidenceTaken(TypedDict):
    result: Literal["diverged", "resolved", "former key"]
    proves: str


class EvidenceWaiting(TypedDict):
    result: Literal["not compared"]
    proves: str


async def _submitted(request: web.Request, purpose: str) -> object:
    admit(request, purpose)
    body = await body_of(request)
    if cost := min(len(body) // (4 * _BYTES_A_TOKEN), _DEAREST):  # parsing a large body is work too
        admit(request, purpose, cost)
    await context(request).part(Owners).catch_up()
    return loads(body, "the body")


@routes.post(
    "/v1/heads",
    "submitHead",
    "Compare a head that you were shown. It is never countersigned",
    {
        **POSTED,
        200: Answer("It is compared", {JSON: HeadCompared}),
        202: Answer("It verifies, and waits to be compared", {JSON: HeadWaiting}),
    },
    body={JSON: Head},
)
async def submit_head(request: web.Request) -> web.Response:
    ctx = context(request)
    head = ctx.pins.open(await _submitted(request, "heads"))
    [standing] = await questions.hear(ctx, [head], STRANGER)
    if standing is None:
        raise Refusal(
            429, "too many heads are waiting to be compared; try again later", {"Retry-After": "60"}
        )
    if standing is Standing.OPEN:
        return json_answer(HeadWaiting(result="not compared"), 202)
    return json_answer(HeadCompared(result="agrees" if standing.ours else "differs"))


@routes.post(
    "/v1/evidence",
    "submitEvidence",
    "Hand in evidence of misbehaviour",
    {
        **POSTED,
        200: Answer("It holds", {JSON: EvidenceTaken}),
        202: Answer("It holds, and waits to be compared with a resolution", {JSON: EvidenceWaiting}),
    },
    body={JSON: Evidence},
)
async def submit_evidence(request: web.Request) -> web.Response:
    ctx = context(request)
    await ctx.part(Peers).pin_accused([document := await _submitted(request, "evidence")])
    evidence = open_evidence(document, ctx.pins.with_former_keys())
    halts = await ctx.part(Peers).hear_evidence(evidence, None)
    if halts is None:
        return json_answer(EvidenceWaiting(result="not compared", proves=summary(evidence)), 202)
    if not halts and await ctx.store.read(lambda tx: forks.is_set_aside(ctx, tx, evidence)):
        return json_answer(EvidenceTaken(result="former key", proves=summary(evidence)))
    return json_answer(EvidenceTaken(result="diverged" if halts else "resolved", proves=summary(evidence)))


@routes.post(
    ROUTE,
    "exchange",
    "The peer exchange: signed heads and evidence, both ways",
    {**POSTED, 200: Answer("The other half", {JSON: Message}, _SIGNED_BY)},
    _SIGNED_BY,
    body={JSON: Message},
)
async def exchange(request: web.Request) -> web.Response:
    headers = {name.lower(): value for name, value in request.headers.items()}
    peers, body = context(request).part(Peers), await body_of(request)
    cost = min(_EXCHANGE_COST + len(body) // _BYTES_A_TOKEN, _DEAREST)
    answer = await peers.answer(body, headers, lambda: admit(request, "gossip", cost))
    return web.Response(body=answer.body, headers=answer.headers)
