"""A line of a witness's file, of a node or of `witness.mjs`, as far as it can be read. Nothing is verified yet."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import Json, loads
from witness.f916.lines import COUNTERSIGNED, countersigned_by
from witness.system.urls import canonical_origin

_MAX_ORIGIN = 300
_CONTINUITY = re.compile(r"verified from [0-9]+")


class Line(msgspec.Struct, frozen=True, gc=False):
    """What a line says about a head. The repeats of an idle log are equal."""

    log: str | None = None
    tree_size: int | None = None
    root: str | None = None
    created_at: int | None = None
    registry_sig: str | None = None
    registry: str | None = None
    status: str | None = None
    consistency: str | None = None
    witness_sig: str | None = None
    witness_public_key: str | None = None

    @property
    def head(self) -> Json:
        row = {"log": self.log, "tree_size": self.tree_size, "root": self.root}
        return row | {"created_at": self.created_at, "sig": self.registry_sig}

    @property
    def countersigned(self) -> bool:
        return self.status == COUNTERSIGNED and bool(self.witness_sig and self.witness_public_key)

    def signature_holds(self) -> bool:
        """Whether it is a countersignature by the key that it names."""
        try:
            return countersigned_by(msgspec.structs.asdict(self), PublicKey.parse(self.witness_public_key))
        except Invalid:
            return False

    @property
    def continuous(self) -> bool:
        """Only a head that was proved to extend an earlier one earns the top verdict (SPEC section 6)."""
        return bool(_CONTINUITY.fullmatch(self.consistency or ""))

    @property
    def refused(self) -> bool:
        return (self.status or "").startswith("refused") or self.status == "registry_signature_invalid"

    @property
    def accuses(self) -> bool:
        """A witness that could not get a proof has found nothing."""
        outage = (self.consistency or "").startswith("unavailable (")
        return self.refused and not outage and self.status != "refused-consistency-unavailable"


class WholeLine(Line, frozen=True, gc=False):
    at: str | None = None
    seq: int | None = None
    prev: str | None = None
    line_sig: str | None = None
    checkpoints: Any = None
    offered: Any = None
    collected: str | None = None

    @property
    def said(self) -> Line:
        return Line(*_said(self))


_said = attrgetter(*Line.__struct_fields__)
_decode = msgspec.json.Decoder(WholeLine).decode
_TYPES = {each.name: each.type for each in msgspec.structs.fields(WholeLine)}


@lru_cache(maxsize=64)
def as_origin(registry: str) -> str:
    """`witness.mjs` signs an origin as it was typed."""
    try:
        return canonical_origin(registry)
    except Invalid:
        return registry[:_MAX_ORIGIN]


def parse_line(text: str) -> WholeLine | None:
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    with suppress(Invalid):  # a field of another type, or a lone surrogate, must not hide a refusal
        if isinstance(fields := loads(text, "the line"), dict):
            return WholeLine(**_well_typed(fields))
    return None


def _well_typed(fields: Json) -> Json:
    # 5.0 is 5 to JavaScript and under a line_sig, so it must not be a way to hide a line.
    fields = fields | {name: int(n) for name, n in fields.items() if type(n) is float and n.is_integer()}
    return {
        name: value
        for name, value in fields.items()
        if name in _TYPES and (_TYPES[name] is Any or type(value) in _TYPES[name].__args__)
    }


def copied_heads(listed: object) -> Iterator[Line]:
    """Heads that a line merely copies: they carry no word of the witness."""
    for row in listed if isinstance(listed, list) else ():
        if isinstance(row, dict):
            named = {name: row.get(name) for name in ("log", "tree_size", "root", "created_at")}
            yield Line(**_well_typed(named | {"registry_sig": row.get("sig")}))
