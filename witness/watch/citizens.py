"""Watching citizens: which number a handle has, and which of its events its owner has to hear of."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import Json
from witness.f916.citizens import THUMBPRINT, thumbprint
from witness.f916.client import Refused, RegistryClient
from witness.f916.dossier import EVENTS, Event, read_page, record_payload
from witness.f916.heads import RegistryPin
from witness.f916.paging import rows_after
from witness.f916.seals import CHECK, SEAL, read_seal

# As the registry spells them. `key_rotation` is about the bearer secret, and `key-rotate` about a key.
_NEWS = {
    "key-bind": "a key was bound",
    "key-rotate": "a key was rotated",
    "key-revoke": "a key was revoked",
    "key-custody-declare": "a key's custody was declared",
    "key_rotation": "the bearer secret was replaced",
    "binding-verified": "a domain was bound",
    "binding-lapsed": "a domain's binding lapsed",
}
_NEW_KEY = re.compile(rf"(?:, thumbprint=| rotated to )({THUMBPRINT})")
_MOST_PAGES = 200  # in one attempt to find a handle
_LABEL = re.compile(r"label='([^']*)' ")
_SIGNED_WITHIN = re.compile(rf"; signed in the sealed commit by ({THUMBPRINT})\Z")


def thumbprints(keys: Iterable[str]) -> frozenset[str]:
    """Each text may be a thumbprint already, or a public key."""
    found = set(keys)
    for key in [*found]:
        with suppress(Invalid):
            found.add(thumbprint(PublicKey.parse(key)))
    return frozenset(found)


def news(row: Json, expected: Collection[str]) -> str | None:
    """What a watched citizen's event means, if it matters. Raises `Invalid` if that cannot be told."""
    kind, detail = row["kind"], str(row["detail"])
    if not isinstance(kind, str):
        raise Invalid("its kind is not text")
    if kind in ("key-bind", "key-rotate") and expected:
        new = _NEW_KEY.search(detail)
        return (
            f"{_NEWS[kind]}, and the new key is {'' if new and new[1] in expected else 'NOT '}an expected one"
        )
    if kind not in (SEAL, CHECK) or not expected:
        return _NEWS.get(kind)
    label = _LABEL.match(detail)
    try:
        seal = read_seal(Event(0, kind, detail, 0, None, None, row), label[1] if label else "")
    except Invalid:
        raise Invalid(f"it is a {kind} in an unknown form, so its signer is unknown") from None
    within = _SIGNED_WITHIN.search(detail)
    if signer := (seal and seal.signer) or (within and within[1]):
        return None if signer in expected else "a seal was signed by an unexpected key"
    return "a seal was made with the bearer secret and no key" if kind == SEAL else None


class Citizens:
    """A row's hash covers the citizen's number and not the handle. The registry's signed dossier links them."""

    def __init__(self, handles: Iterable[str]) -> None:
        self.handles: dict[int, str] = {}  # by number
        self.unknown = set(handles)
        self._walked = 0  # the id up to which all rows were noticed

    def learn(self, handle: str, number: int) -> None:
        if handle in self.unknown:
            self.unknown.remove(handle)
            self.handles[number] = handle

    def notice(self, row: Json) -> None:
        """For a citizen with no dossier when we asked, a row's unsigned handle is better than nothing."""
        if isinstance(handle := row.get("citizen"), str) and type(row.get("citizen_id")) is int:
            self.learn(handle.lower(), row["citizen_id"])

    async def find_in_rows(self, client: RegistryClient, handle: str) -> None:
        """A registry that cannot select one citizen's rows is read from its first. Raises `Outage`."""
        try:
            answer = await client.get("/api/events", {"citizen": handle, "since": 0}, spare=True)
            rows = answer.get("events")
        except Outage as error:
            if not (isinstance(error, Refused) and error.final):
                raise Outage(f"a watched citizen's rows cannot be read: {_without(handle, error)}") from None
            rows = None
        if rows == []:
            return
        for row in rows if isinstance(rows, list) else ():
            self.notice(row if isinstance(row, dict) else {})
        for _ in range(_MOST_PAGES):
            if handle not in self.unknown:
                return
            page = await rows_after(client, EVENTS, self._walked)
            for row in page.rows:
                self.notice(row)
                self._walked = row["id"]
            if not page.more:
                return


def _without(handle: str, error: Exception) -> str:
    """An outage's text is published."""
    return re.sub(rf"(?i)\b{re.escape(handle)}(?![\w-])", "…", str(error))


async def number_of(client: RegistryClient, pin: RegistryPin, handle: str) -> int | None:
    """None if the registry knows no such citizen. Raises `Outage`, whose text is published: it has no handle."""
    try:
        document = await client.get(f"/api/record/{handle}", spare=True)
        page, signed = read_page(document), document.get("registry_sig")
    except (Outage, Invalid) as error:
        if isinstance(error, Refused) and error.status == 404:
            return None
        raise Outage(f"a watched citizen's dossier cannot be read: {_without(handle, error)}") from None
    sig = signed.get("sig") if isinstance(signed, dict) else None
    if page.handle.lower() != handle or not pin.key.verifies_text(sig, record_payload(document)):
        raise Outage("the dossier served for a watched citizen is not one that the registry signed of them")
    return page.citizen_id
