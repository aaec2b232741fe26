"""The rows of a registry's logs, and how they become leaves."""

from collections.abc import Mapping
from hashlib import sha256

from witness.core.encoding import MAX_SAFE_INTEGER
from witness.core.errors import Invalid
from witness.core.jsontext import Json, canonical, dumps
from witness.core.merkle import leaf_hash

GENESIS = "0" * 64  # the first sealed row's prev_hash

_FIELDS = {
    "identity_events": ("citizen_id", "kind", "detail", "created_at"),
    "ledger": ("entry_date", "description", "amount_cents", "created_at"),
}
_CHAIN_V2 = ("citizen_seq", "citizen_prev", "citizen_history")


def has_rows(log: str) -> bool:
    """Whether we know how this log's rows are served and hashed."""
    return log in _FIELDS


def _hashed_names(log: str, row: Mapping[str, object]) -> tuple[str, ...]:
    if log not in _FIELDS:
        raise Invalid("the rows of this log have no known format")
    chain_v2 = log == "identity_events" and row.get("citizen_seq") is not None
    return _FIELDS[log] + _CHAIN_V2 if chain_v2 else _FIELDS[log]


def hashed_part(log: str, row: Mapping[str, object]) -> Json:
    """`prev_hash` and then the fields that a row's hash covers, in order. A missing one is null."""
    return {name: row.get(name) for name in ("prev_hash", *_hashed_names(log, row))}


def row_hash(log: str, row: Mapping[str, object]) -> str:
    """The chain hash that the row's own fields give, in hex. Raises `Invalid` if they give none."""
    previous, fields = row.get("prev_hash"), list(map(row.get, _hashed_names(log, row)))
    if not isinstance(previous, str) or not previous.isascii() or "\n" in previous:
        raise Invalid("the row has no usable prev_hash")
    write = dumps  # the quick way, right for text, null and the integers that JavaScript holds exactly
    for value in fields:
        if not (
            type(value) is str or value is None or (type(value) is int and abs(value) <= MAX_SAFE_INTEGER)
        ):
            write = _stringify
    return sha256(previous.encode() + b"\n" + write(fields)).hexdigest()


def _stringify(value: object) -> bytes:
    """`JSON.stringify`: numbers as in canonical JSON, but members in the order that they came in."""
    if isinstance(value, dict):
        return b"{%s}" % b",".join(dumps(name) + b":" + _stringify(item) for name, item in value.items())
    if isinstance(value, list):
        return b"[%s]" % b",".join(map(_stringify, value))
    text = canonical(value)
    if text == b"null" and value is not None:  # 1e999 would hash like null, and no file could hold it
        raise Invalid("the row holds a number that is out of range")
    return text


def row_leaf(chain_hash: str) -> bytes:
    """The leaf is the 64 hex characters themselves, not the 32 bytes that they stand for."""
    return leaf_hash(chain_hash.encode())
