"""What the lines of a feed show: registry-signed heads, and which of them its witness countersigned."""

from contextlib import suppress
from hashlib import sha256

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json, load_object
from witness.evidence.pins import Pins
from witness.f916.lines import COUNTERSIGNED, HEAD_FIELDS, countersigned_by, heads_in
from witness.system.clock import read_iso
from witness.system.urls import canonical_origin

_REMEMBERED = 4096


class Sightings:
    """Takes lines of any shape. A line's status is an opinion: only signatures accuse or vouch."""

    def __init__(self, pins: Pins, key: PublicKey | None = None) -> None:
        self._pins = pins
        self.key = key
        self._opened: dict[bytes, Head] = {}
        self.heads: dict[Head, bool] = {}  # in order of appearance; true if `key` countersigned it
        self.refused: set[Head] = set()  # those that its witness, at its last word, would not sign
        self.lines = 0
        self.unused = 0  # lines without a head that verifies
        self.objects = 0  # lines that are JSON objects
        self.newest = 0  # the latest `at` of a line with such a head
        self.registry: str | None = None  # the origin that those lines name
        self.last_signer: PublicKey | None = None  # where a key is pinned: whose countersignature came last

    def take(self, text: bytes | str | None) -> Json:
        """Take one line, or None for one that is too long. Gives its fields, if it has any."""
        self.lines += 1
        try:
            line = load_object(text or "", "a line")
        except Invalid:
            self.unused += 1
            return {}
        self.objects += 1
        heads = [head for row in heads_in(line) if (head := self._open(row, line))]
        if not heads:
            self.unused += 1
            return line
        self.newest = max(self.newest, time_of(line))
        self.registry = self.registry or _origin_in(line)
        for head in heads:
            self.heads.setdefault(head, False)
        if str(line.get("status")).startswith("refused"):
            self.refused.update(heads)
        else:
            self.refused.difference_update(heads)
        if self.key and "witness_sig" in line:
            self._credit(heads[0], line)
        return line

    def _open(self, row: Json, line: Json) -> Head | None:
        """Half of a real feed repeats one idle head, so each distinct signature is checked once."""
        name = sha256(ascii([line.get("registry"), *map(row.get, HEAD_FIELDS)]).encode()).digest()
        if name not in self._opened:
            if len(self._opened) >= _REMEMBERED:
                self._opened.clear()
            try:
                self._opened[name] = self._pins.open(row | {"registry": line.get("registry")})
            except Invalid:
                return None
        return self._opened[name]

    def _credit(self, head: Head, line: Json) -> None:
        signer = self.key
        with suppress(Invalid):
            signer = PublicKey.parse(line.get("witness_public_key"))
        if signer is None or (signer == self.last_signer and (self.heads[head] or signer != self.key)):
            return
        # The status is unsigned, and the origin is whatever its operator typed: an alias too.
        if countersigned_by(line | {"status": COUNTERSIGNED}, signer):
            self.last_signer = signer
            self.heads[head] |= signer == self.key


def time_of(line: Json) -> int:
    """When a line says that it was written, or 0."""
    try:
        return max(0, read_iso(line.get("at"), "at"))
    except Invalid:
        return 0


def _origin_in(line: Json) -> str | None:
    try:
        return canonical_origin(line["registry"]) if isinstance(line.get("registry"), str) else None
    except Invalid:
        return None
