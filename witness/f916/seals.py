"""Memory seals: the strings that a citizen signs, and the events that the registry logs for them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.f916.citizens import THUMBPRINT
from witness.f916.dossier import Event

SEAL = "memory.seal"
CHECK = "memory.seal-check"  # says that the latest seal still holds
CLOCK_SKEW = 10 * 60 * 1000  # how far from its own clock a registry accepts a dated signature

_LABEL = r"[a-z0-9._-]{0,64}"
_START = re.compile(r"label='([^']*)' ")
_TAIL = (
    r", (?:unsigned \(bearer-authenticated\)(?:; .*)?"
    rf"|signed by (?P<signer>{THUMBPRINT})(?: \(dated (?P<at>[0-9]{{1,15}}) for (?P<host>[!-~]+)\))?)"
)
_DETAILS = {
    SEAL: re.compile(rf"sha256=(?P<hash>[0-9a-f]{{64}}){_TAIL}"),
    CHECK: re.compile(rf"still sha256=(?P<hash>[0-9a-f]{{64}}) \(seal (?P<of>[0-9]{{1,15}})\){_TAIL}"),
}


Signed = tuple[str, int | None]  # a seal's hash and, if it is dated, its time


class Dated(NamedTuple):
    """When, and for which registry's host, a signature was made."""

    at: int
    host: str


def read_label(value: object) -> str:
    if isinstance(value, str) and re.fullmatch(_LABEL, value):
        return value
    raise Invalid(f"a label is at most 64 of a-z, 0-9, '.', '_' and '-', not {quoted(value)}")


def seal_payload(kind: str, handle: str, label: str, digest: str, dated: Dated | None) -> bytes:
    if dated is None:
        return f"1f916.seal.v1:{handle}:{label}:{digest}".encode()
    prefix = "1f916.seal.v2" if kind == SEAL else "1f916.seal-check.v1"
    return f"{prefix}:{dated.host}:{handle}:{label}:{digest}:{dated.at}".encode()


@dataclass(frozen=True, slots=True)
class Seal:
    """A seal, or a check of one, as the log tells it. The log does not hold the signature."""

    event: Event
    label: str
    digest: str
    signer: str | None  # a thumbprint
    dated: Dated | None
    checked_id: int | None  # for a check, the seal's id in /api/seals

    def payload(self, handle: str) -> bytes:
        return seal_payload(self.event.kind, handle, self.label, self.digest, self.dated)

    @property
    def signed(self) -> Signed:
        return self.digest, self.dated.at if self.dated else None

    @property
    def made_at(self) -> int:
        """The earlier of the registry's word and the signer's, so that neither can make it younger."""
        return min(self.event.created_at, self.dated.at) if self.dated else self.event.created_at


def read_seal(event: Event, label: str) -> Seal | None:
    """None if the event is not about this label. Raises `Invalid` if it may be, and cannot be read."""
    if event.kind not in _DETAILS:
        return None
    start = _START.match(event.detail)
    if start and start[1] != label:
        return None
    if not start or not (match := _DETAILS[event.kind].fullmatch(event.detail, start.end())):
        raise Invalid(f"event {event.id} is a {event.kind} in an unknown form: {quoted(event.detail)}")
    dated = Dated(int(match["at"]), match["host"]) if match["at"] else None
    checked_id = int(match["of"]) if event.kind == CHECK else None
    return Seal(event, label, match["hash"], match["signer"], dated, checked_id)
