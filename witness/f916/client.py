"""Asking a registry for heads and proofs, at a polite pace."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlencode

from witness.core.encoding import printable, read_hash, read_proof
from witness.core.errors import Invalid, Outage
from witness.core.head import Head
from witness.core.jsontext import Json, load_answer
from witness.core.judge import Proof
from witness.f916.heads import MAX_LOGS, RegistryPin
from witness.system.http import Http, Request, Response
from witness.system.pace import Pace


class Refused(Outage):
    """The registry answered, but not with success."""

    def __init__(self, route: str, response: Response) -> None:
        self.status = response.status
        said = ""
        with suppress(Invalid):
            if error := load_answer(response.body, "the answer").get("error"):
                said = f" ({printable(error, 120)})"
        super().__init__(f"{route} answered HTTP {response.status}{said}")


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """One answer of `/api/checkpoint`. Nothing in it is verified."""

    rows: list[object]
    key: object  # the key that the registry says it has, or None
    document: Json


class RegistryClient:
    """Every method raises `Outage` when it gets no usable answer."""

    def __init__(self, http: Http, url: str, pace: Pace) -> None:
        self._http = http
        self.url = url
        self.pace = pace

    async def send(self, route: str, request: Request, *, spare: bool = False) -> Json:
        try:
            await self.pace.turn(spare=spare)
            response = await self._http.fetch(request)
        except Outage as error:
            raise Outage(f"{route}: {error}") from None
        self.pace.heed(response)
        if not 200 <= response.status < 300:
            raise Refused(route, response)
        try:
            return load_answer(response.body, f"the answer of {route}")
        except Invalid as error:
            raise Outage(str(error)) from None

    async def get(self, route: str, query: Json | None = None, *, spare: bool = False) -> Json:
        url = self.url + route + (f"?{urlencode(query)}" if query else "")
        return await self.send(route, Request(url, headers={"Accept": "application/json"}), spare=spare)

    async def checkpoint(self) -> Checkpoint:
        document = await self.get("/api/checkpoint")
        rows, key = document.get("checkpoints"), document.get("registry_public_key")
        if not isinstance(rows, list):
            raise Outage("the answer of /api/checkpoint has no list of checkpoints")
        if len(rows) > MAX_LOGS:
            raise Outage(f"/api/checkpoint lists {len(rows):,} logs; the limit is {MAX_LOGS:,}")
        return Checkpoint(rows, key.get("x") if isinstance(key, dict) else key, document)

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
