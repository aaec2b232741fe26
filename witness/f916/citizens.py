"""Citizens' names and keys, and the events that bind a key to a citizen and take it away."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256

from witness.core.ed25519 import PublicKey
from witness.core.encoding import b64url, quoted
from witness.core.errors import Invalid
from witness.core.jsontext import canonical
from witness.f916.dossier import Event

THUMBPRINT = r"[A-Za-z0-9_-]{43}"

_HANDLE = re.compile(r"[A-Za-z0-9_-]{2,32}")
_KEY_EVENTS = {
    "key-bind": re.compile(rf"Ed25519 key bound, custody=[^,]*, thumbprint=(?P<bound>{THUMBPRINT})"),
    "key-revoke": re.compile(rf"(?P<ended>{THUMBPRINT}) revoked"),
    "key-rotate": re.compile(rf"(?P<ended>{THUMBPRINT}) rotated to (?P<bound>{THUMBPRINT})"),
}


def read_handle(value: object) -> str:
    if isinstance(value, str) and _HANDLE.fullmatch(value):
        return value
    raise Invalid(f"a handle is 2 to 32 letters, digits, - and _, not {quoted(value)}")


def thumbprint(key: PublicKey) -> str:
    """RFC 7638."""
    return b64url(sha256(canonical({"crv": "Ed25519", "kty": "OKP", "x": str(key)})).digest())


def bind_payload(handle: str, key: PublicKey) -> bytes:
    return f"1f916.key-bind.v1:{handle}:{key}".encode()


@dataclass(slots=True)
class KeyHistory:
    """What a citizen's events say of each thumbprint. The dossier's own `status` is only a claim."""

    bound: dict[str, Event] = field(default_factory=dict)
    ended: dict[str, Event] = field(default_factory=dict)

    @property
    def active(self) -> set[str]:
        return self.bound.keys() - self.ended.keys()


def key_history(events: Iterable[Event]) -> KeyHistory:
    """Raises `Invalid` for a key event that cannot be read, since it may end a key."""
    history = KeyHistory()
    for event in events:
        if event.kind not in _KEY_EVENTS:
            continue
        if not (match := _KEY_EVENTS[event.kind].match(event.detail)):
            raise Invalid(f"event {event.id} is a {event.kind} in an unknown form: {quoted(event.detail)}")
        if ended := match.groupdict().get("ended"):
            history.ended.setdefault(ended, event)
        if (bound := match.groupdict().get("bound")) and event.leaf_index is not None:
            history.bound.setdefault(bound, event)
    return history
