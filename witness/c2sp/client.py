"""Asking a log for its checkpoint and its consistency proofs, whichever API it serves.

Nothing here is verified. A proof is only a candidate, which `judge` checks against signed heads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from witness.c2sp.note import MAX_NOTE, SignedNote
from witness.core.errors import Invalid, Outage
from witness.core.judge import Proof
from witness.system.http import Http, Request, Response
from witness.system.pace import Pace

T = TypeVar("T")


class LogClient(ABC):
    """Every method raises `Outage` when it gets no usable answer."""

    def __init__(self, http: Http, url: str, pace: Pace) -> None:
        self._http = http
        self.url = url
        self.pace = pace

    @abstractmethod
    async def checkpoint(self) -> SignedNote: ...

    @abstractmethod
    async def proof(self, old: int, new: int, *, spare: bool = False) -> Proof:
        """From the tree of size `new`, with its root at size `old` where that can be had."""

    async def _read(self, path: str, what: str, parse: Callable[[bytes], T], spare: bool = False) -> T:
        """What is not even well formed, such as a proxy's error page, is an outage."""
        try:
            return parse(body_of(path, await self._get(path, spare)))
        except Invalid as error:
            raise Outage(f"/{path} is not {what}: {error}") from None

    async def _get(self, path: str, spare: bool) -> Response:
        try:
            await self.pace.turn(spare=spare)
            response = await self._http.fetch(Request(f"{self.url}/{path}", urgent=not spare), MAX_NOTE)
        except Outage as error:
            raise Outage(f"/{path}: {error}") from None
        self.pace.heed(response, spare=spare)
        return response


def body_of(path: str, response: Response) -> bytes:
    if response.status != 200:
        raise Outage(f"/{path} answered HTTP {response.status}")
    return response.body
