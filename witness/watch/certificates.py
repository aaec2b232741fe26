"""The names in an X.509 certificate, or in the TBSCertificate that CT logs for a precertificate.

It reads only the way to the names, and is lenient: a certificate that a strict parser refuses may still
work in a browser, and `cryptography` loads no bare TBSCertificate.
"""

from typing import NamedTuple

from witness.core.errors import Invalid

COMMON_NAME = bytes.fromhex("550403")
ORGANIZATION = bytes.fromhex("55040a")
ALTERNATIVE_NAMES = bytes.fromhex("551d11")
OTHER, EMAIL, DNS, URI = 0xA0, 0x81, 0x82, 0x86  # the tags of a GeneralName

_EXTENSIONS = 0xA3
_ENCODINGS = {0x1E: "utf-16-be", 0x1C: "utf-32-be"}

Item = tuple[int, bytes]  # a tag, and the content


def items(der: bytes) -> list[Item]:
    """The values that stand side by side in `der`."""
    found, at, end = [], 0, len(der)
    while at < end - 1:
        tag, length = der[at], der[at + 1]
        at += 2
        if length >= 0x80:
            if length == 0x80:
                raise Invalid("its certificate is not DER")
            width = length - 0x80
            length = int.from_bytes(der[at : at + width])
            at += width
        found.append((tag, der[at : at + length]))
        at += length
    if at != end:
        raise Invalid("its certificate is not DER")
    return found


def inside(der: bytes) -> bytes:
    """The content of the first value."""
    if not (found := items(der)):
        raise Invalid("its certificate has an empty part")
    return found[0][1]


def text(item: Item) -> str:
    return item[1].decode(_ENCODINGS.get(item[0], "utf-8"), "replace")


class Certificate(NamedTuple):
    serial: bytes
    issuer: bytes
    validity: bytes
    subject: bytes
    key: bytes  # the content of its SubjectPublicKeyInfo
    extensions: list[bytes]

    @classmethod
    def parse(cls, der: bytes, *, signed: bool = True) -> "Certificate":
        parts = items(inside(inside(der)) if signed else inside(der))
        parts = parts[1:] if parts and parts[0][0] == 0xA0 else parts
        if [tag for tag, _ in parts[:6]] != [0x02, 0x30, 0x30, 0x30, 0x30, 0x30]:
            raise Invalid("its certificate lacks the fields of X.509")
        listed = [each for tag, part in parts[6:] if tag == _EXTENSIONS for _, each in items(inside(part))]
        return cls(parts[0][1], parts[2][1], parts[3][1], parts[4][1], parts[5][1], listed)

    def values(self, oid: bytes) -> list[bytes]:
        """Of an extension, however often it appears."""
        candidates = (items(extension) for extension in self.extensions if oid in extension)
        return [parts[-1][1] for parts in candidates if parts[0][1] == oid]

    @property
    def alternative_names(self) -> list[Item]:
        return [name for value in self.values(ALTERNATIVE_NAMES) for name in items(inside(value))]

    @property
    def key_info(self) -> bytes:
        """The whole SubjectPublicKeyInfo."""
        size = len(self.key).to_bytes((len(self.key).bit_length() + 7) // 8 or 1)
        return b"\x30" + (size if len(self.key) < 0x80 else bytes([0x80 + len(size)]) + size) + self.key


def attributes(name: bytes, oid: bytes) -> list[str]:
    """Of a subject or an issuer."""
    pairs = (items(pair) for _, group in items(name) if oid in group for _, pair in items(group))
    return [text(pair[-1]) for pair in pairs if pair and pair[0][1] == oid]
