"""Asking a registry for heads and proofs, at a polite pace."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from witness.core.encoding import printable, read_hash, read_proof
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.head import Head
from witness.core.jsontext import Json, dumps, load_answer
from witness.core.judge import Proof
from witness.f916.heads import FOUNDING_ORIGIN, FOUNDING_RATE, MAX_LOGS, RegistryPin, key_named_in
from witness.system.http import Http, Request, Response
from witness.system.pace import Pace, Rate, announced_rate
from witness.system.urls import is_private, origin_of


class Refused(Outage):
    """The registry answered, but not with success."""

    def __init__(self, route: str, response: Response, secret: str | None = None) -> None:
        self.status = response.status
        self.headers = response.headers
        said = ""
        with suppress(Invalid):
            if error := load_answer(response.body, "the answer").get("error"):
                said = f" ({printable(_without(secret, str(error)), 120)})"
        super().__init__(f"{route} answered HTTP {response.status}{said}")

    @property
    def final(self) -> bool:
        """Whether the same request would be refused again."""
        return 400 <= self.status < 500 and self.status != 429


def _without(secret: str | None, text: str) -> str:
    """An answer may echo the request, and may cut it short in the middle of the secret."""
    return re.sub(re.escape(secret[:12]) + r"\S*", "[secret]", text) if secret else text


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """One answer of `/api/checkpoint`. Nothing in it is verified."""

    rows: list[object]
    key: object  # the key that the registry says it has, or None
    document: Json


def known_rate(url: str) -> Rate | None:
    """For a registry that has no configuration."""
    return Rate.parse(FOUNDING_RATE) if origin_of(url) == FOUNDING_ORIGIN else None


class RegistryClient:
    """Every method raises `Outage` when it gets no usable answer."""

    polls = True  # so a read that is not spare is urgent

    def __init__(self, http: Http, url: str, pace: Pace) -> None:
        self._http = http
        self.url = url
        self.pace = pace

    async def _send(self, route: str, request: Request, spare: bool, secret: str | None = None) -> Json:
        rate = (self.pace.rate.requests, self.pace.rate.seconds) if self.pace.rate else None
        urgent = self.polls and not spare and request.method == "GET"
        request = replace(request, urgent=urgent, paced=True, rate=rate)
        try:
            await self.pace.turn(spare=spare)
            response = await self._http.fetch(request)
        except Outage as error:
            raise Outage(f"{route}: {error}") from None
        self.pace.heed(response, spare=spare)
        if not self.pace.rate and (announced := announced_rate(response.headers)):
            self.pace.rate = Rate(*announced)
        if not 200 <= response.status < 300:
            raise Refused(route, response, secret)
        try:
            return load_answer(response.body, f"the answer of {route}")
        except Invalid as error:
            raise Outage(_without(secret, str(error))) from None

    async def get(self, route: str, query: Json | None = None, *, spare: bool = False) -> Json:
        url = self.url + route + (f"?{urlencode(query)}" if query else "")
        return await self._send(route, Request(url, headers={"Accept": "application/json"}), spare)

    async def post(self, route: str, body: Json, secret: str | None = None, *, spare: bool = False) -> Json:
        """No error shows the bearer `secret`."""
        headers = {"Content-Type": "application/json"}
        if secret:
            self.require_private()
            headers["Authorization"] = f"Bearer {secret}"
        return await self._send(route, Request(self.url + route, "POST", dumps(body), headers), spare, secret)

    def require_private(self) -> None:
        """Raises `LocalError` unless a bearer secret can travel to and from the registry."""
        if not is_private(self.url):
            raise LocalError("the bearer secret would travel unencrypted: use the registry's https:// URL")

    async def checkpoint(self) -> Checkpoint:
        document = await self.get("/api/checkpoint")
        rows = document.get("checkpoints")
        if not isinstance(rows, list):
            raise Outage("the answer of /api/checkpoint has no list of checkpoints")
        if len(rows) > MAX_LOGS:
            raise Outage(f"/api/checkpoint lists {len(rows):,} logs; the limit is {MAX_LOGS:,}")
        return Checkpoint(rows, key_named_in(document), document)

    async def proof(self, pin: RegistryPin, log: str, old: int, new: int, *, spare: bool = False) -> Proof:
        """The registry's proof between two sizes. Raises `Invalid` if it is malformed."""
        route = "/api/checkpoint/consistency"
        document = await self.get(route, {"log": log, "from": old, "to": new}, spare=spare)
        heads: list[Head] = []
        for end in (document.get("from"), document.get("to")):
            with suppress(Invalid):
                heads += [pin.open(end | {"log": log})] if isinstance(end, dict) else []
        prefix_root = None
        with suppress(Invalid, KeyError, TypeError):
            prefix_root = read_hash(document["from"]["root"], "root")
        try:
            hashes = read_proof(document.get("proof"))
        except Invalid:
            if heads:  # signed heads may be evidence, whatever stands beside them
                return Proof((), prefix_root, tuple(heads))
            if "proof" not in document:
                raise Outage(f"the answer of {route} holds no proof") from None
            raise
        return Proof(hashes, prefix_root, tuple(heads))
