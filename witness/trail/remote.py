"""Asking a witness which head of a trail it holds (the monitoring route of c2sp.org/tlog-witness)."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.fields import read_utf8
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import MAX_NOTE, SignedNote
from witness.core.errors import Invalid, Outage
from witness.system.blocking import run_to_end
from witness.system.http import Http, Request
from witness.trail.trust import Answers

DEADLINE = 10.0

T = TypeVar("T")


def with_http(work: Callable[[Http], Awaitable[T]]) -> T:
    from witness.system.client import Client

    async def session() -> T:
        async with Client(DEADLINE) as http:
            return await work(http)

    return run_to_end(session())


async def ask(http: Http, origin: str, witnesses: dict[VerifierKey, str | None]) -> Answers:
    answers = await asyncio.gather(*(_held_by(http, origin, url) for url in witnesses.values()))
    return dict(zip(witnesses, answers, strict=True))


async def _held_by(http: Http, origin: str, url: str | None) -> SignedNote | str:
    if url is None:
        return "the policy gives no URL for it"
    request = Request(f"{url}/{origin_hash(origin)}/checkpoint", headers={"Cache-Control": "no-cache"})
    try:
        response = await http.fetch(request, MAX_NOTE)
        if response.status == 404:
            return "it shows no head of this trail (404): never anchored there, or the trail was replaced"
        if response.status != 200:
            return f"it answered {response.status}"
        note = SignedNote.parse(read_utf8(response.body, "the answer"))
    except Outage as error:
        return str(error)
    except Invalid as error:
        return f"its answer is not a checkpoint: {error}"
    return note if note.checkpoint.origin == origin else "it answered with a head of another log"
