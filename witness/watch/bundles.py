"""Cutting a tile of entries into the bytes that are hashed. Each raises `Invalid` for one that is cut off."""

from witness.core.errors import Invalid

_CUT_OFF = "it ends in the middle of an entry"


def _past(data: bytes, at: int, width: int) -> int:
    """The end of a field that begins with its length."""
    end = at + width + int.from_bytes(data[at : at + width])
    if end > len(data):
        raise Invalid(_CUT_OFF)
    return end


def prefixed(data: bytes, count: int) -> list[bytes]:
    """c2sp.org/tlog-tiles, "Log entries"."""
    entries: list[bytes] = []
    at = 0
    while at < len(data) and len(entries) < count:
        start, at = at + 2, _past(data, at, 2)
        entries.append(data[start:at])
    return entries


def tile_leaves(data: bytes, count: int) -> list[bytes]:
    """c2sp.org/static-ct-api, "Log entries". Each is a `MerkleTreeLeaf`: no hash covers the rest."""
    entries: list[bytes] = []
    at = 0
    while at < len(data) and len(entries) < count:
        kind = data[at + 8 : at + 10]
        if kind not in (b"\0\0", b"\0\1"):
            raise Invalid("an entry is neither a certificate nor a precertificate")
        end = _past(data, _past(data, at + 10 + 32 * kind[1], 3), 2)
        entries.append(b"\0\0" + data[at:end])
        at = _past(data, _past(data, end, 3) if kind[1] else end, 2)
    return entries


def records(data: bytes, count: int) -> list[bytes]:
    """The checksum database's, which blank lines part. Older servers put its number before each."""
    entries = []
    for record in data.split(b"\n\n", count)[:count]:
        number, _, rest = record.partition(b"\n")
        if text := (rest if number.isdigit() else record).removesuffix(b"\n"):
            entries.append(text + b"\n")
    return entries
