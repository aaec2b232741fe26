"""A registry's directory of witnesses. Its rows are the registry's word, and nothing in them is signed."""

from contextlib import suppress
from dataclasses import dataclass

from witness.core.ed25519 import PublicKey
from witness.core.encoding import read_integer
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json, as_object
from witness.f916.client import Refused, RegistryClient
from witness.f916.witness_rotation import Statement

MAX_NAME = 80


@dataclass(frozen=True, slots=True)
class Listing:
    id: int
    name: str
    url: str
    key: PublicKey | None
    epoch: int


def _read_listing(value: object) -> Listing:
    row = as_object(value, "a witness")
    key = None
    with suppress(Invalid):
        key = PublicKey.parse(row.get("public_key"))
    number, epoch = read_integer(row.get("id"), "id"), read_integer(row.get("epoch", 0), "epoch")
    return Listing(number, str(row.get("name")), str(row.get("url")), key, epoch)


async def rows(client: RegistryClient) -> list[Json]:
    """As they are served: at most 100."""
    listed = (await client.get("/api/witnesses")).get("witnesses")
    if not isinstance(listed, list):
        raise Outage("the answer of /api/witnesses has no list of witnesses")
    return [row for row in listed if isinstance(row, dict)]


async def listings(client: RegistryClient) -> list[Listing]:
    """The rows that can be read."""
    found = []
    for row in await rows(client):
        with suppress(Invalid):
            found.append(_read_listing(row))
    return found


async def listing(client: RegistryClient, witness_id: int) -> Listing | None:
    for row in await listings(client):
        if row.id == witness_id:
            return row
    route = f"/api/witnesses/{witness_id}/history"
    try:
        return _read_listing((await client.get(route)).get("witness"))
    except Refused as error:
        if error.status == 404:
            return None
        raise
    except Invalid as error:
        raise Outage(f"the answer of {route} is malformed: {error}") from None


async def register(client: RegistryClient, secret: str, name: str, url: str, key: PublicKey) -> int:
    """Make a row, and give its id."""
    answer = await client.post("/api/witness", {"name": name, "url": url, "public_key": str(key)}, secret)
    try:
        return read_integer(answer.get("witness_id"), "witness_id")
    except Invalid:
        raise Outage("the answer of /api/witness has no witness_id") from None


async def rotate(client: RegistryClient, secret: str, row: Listing, statement: Statement) -> None:
    signatures = {"old_sig": statement.old_sig, "new_sig": statement.new_sig}
    body = {"name": row.name, "url": row.url, "public_key": str(statement.new)} | signatures
    if (await client.post("/api/witness", body, secret)).get("public_key") != str(statement.new):
        raise Outage("the answer of /api/witness does not name the new key")
