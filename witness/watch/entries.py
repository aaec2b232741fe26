"""What the entries of C2SP logs say. `read` raises `Invalid` for one that is not of its format."""

import re
from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

import msgspec

from witness.config.watches import Field, Format
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.watch import certificates
from witness.watch.certificates import COMMON_NAME, ORGANIZATION, Certificate, attributes, inside, items, text

_FULCIO = bytes.fromhex("2b0601040183bf3001")  # 1.3.6.1.4.1.57264.1
_OLD_ISSUER, _ISSUER, _REPOSITORY = (_FULCIO + bytes([number]) for number in (1, 8, 12))
_RECORD = re.compile(r"(\S+) (\S+) (\S+)")
_LISTED = 5  # names in one summary


class Said(NamedTuple):
    names: dict[Field, list[str]]
    summary: Callable[[], str]  # few entries need one


def _some(names: list[str]) -> str:
    more = len(names := list(dict.fromkeys(names))) - _LISTED
    return ", ".join(names[:_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _certificate(entry: bytes) -> Said:
    """RFC 6962, section 3.4."""
    is_precertificate = entry[11:12] == b"\1"
    at = 47 if is_precertificate else 15
    der = entry[at : at + int.from_bytes(entry[at - 3 : at])]
    certificate = Certificate.parse(der, signed=not is_precertificate)
    names = [text(name) for name in certificate.alternative_names if name[0] == certificates.DNS]
    names += attributes(certificate.subject, COMMON_NAME)

    def summary() -> str:
        issuer = [each for oid in (ORGANIZATION, COMMON_NAME) for each in attributes(certificate.issuer, oid)]
        return (
            f"a {'pre' * is_precertificate}certificate for {_some(names) or 'no name'}, from "
            f"{' '.join(issuer) or 'an issuer with no name'}, serial {certificate.serial.hex()}, "
            f"valid {' to '.join(map(_day, items(certificate.validity)))}"
        )

    return Said({Field.DOMAIN: names}, summary)


def _day(time: certificates.Item) -> str:
    digits = text(time)
    if time[0] == 0x17:  # UTCTime
        digits = ("19" if digits >= "50" else "20") + digits
    return f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}"


def _module(entry: bytes) -> Said:
    found = [_RECORD.fullmatch(line) for line in entry.decode(errors="replace").rstrip("\n").split("\n")]
    if len(lines := [line for line in found if line]) < len(found):
        raise Invalid("it is not made of go.sum lines")
    return Said({Field.MODULE: [line[1] for line in lines]}, lambda: f"the module {lines[0][0]}")


def _sigsum(entry: bytes) -> Said:
    if len(entry) != 128:
        raise Invalid("a Sigsum leaf has 128 bytes")
    checksum, key = entry[:32].hex(), entry[96:].hex()
    return Said(
        {Field.KEY_HASH: [key]}, lambda: f"the checksum {checksum}, signed by the key with hash {key}"
    )


class _Rekor(msgspec.Struct, rename="camel"):
    """A message of Rekor v2's entry.proto."""


class _Raw(_Rekor):
    raw_bytes: bytes


class _Verifier(_Rekor):
    public_key: _Raw | None = None
    x509_certificate: _Raw | None = None


class _Signature(_Rekor):
    verifier: _Verifier


class _Digest(_Rekor):
    digest: bytes


class _Spec(_Rekor):
    """Of a hashedrekord, or of a DSSE envelope."""

    data: _Digest | None = None
    signature: _Signature | None = None
    payload_hash: _Digest | None = None
    signatures: list[_Signature] = msgspec.field(default_factory=list)


class _Entry(_Rekor):
    kind: str
    spec: dict[str, _Spec]


def _rekor(entry: bytes) -> Said:
    try:
        body = msgspec.json.decode(entry, type=_Entry)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"it is not a Rekor v2 entry ({printable(error, 100)})") from None
    specs = body.spec.values()
    verifiers = [each.verifier for spec in specs for each in (spec.signature, *spec.signatures) if each]
    keys = [verifier.public_key.raw_bytes for verifier in verifiers if verifier.public_key]
    issued = [Certificate.parse(v.x509_certificate.raw_bytes) for v in verifiers if v.x509_certificate]
    if not verifiers or len(keys) + len(issued) < len(verifiers):
        raise Invalid("it is not a Rekor v2 entry: it names no key and no certificate")
    hashes = [sha256(key).hexdigest() for key in (*keys, *(each.key_info for each in issued))]
    identities = [name for each in issued for name in _identities(each)]

    def summary() -> str:
        digests = [each.digest.hex() for spec in specs for each in (spec.data, spec.payload_hash) if each]
        issuers = _some([issuer for each in issued for issuer in _issuers(each)])
        signer = f"{_some(identities)} (by {issuers or 'no named issuer'}), with " if identities else ""
        return f"a {body.kind} of {_some(digests)}, signed by {signer}the key with hash {_some(hashes)}"

    return Said({Field.IDENTITY: identities, Field.KEY_HASH: hashes}, summary)


def _identities(certificate: Certificate) -> list[str]:
    """With the repository that was built, since a shared workflow signs under its own name."""
    names = [inside(value) for value in certificate.values(_REPOSITORY)]
    for tag, name in reversed(certificate.alternative_names):
        if tag in (certificates.EMAIL, certificates.URI):
            names.insert(0, name)
        elif tag == certificates.OTHER and name:
            names.insert(0, inside(items(name)[-1][1]))
    return [name.decode(errors="replace") for name in names]


def _issuers(certificate: Certificate) -> list[str]:
    values = [*map(inside, certificate.values(_ISSUER))] or certificate.values(_OLD_ISSUER)
    return [value.decode(errors="replace") for value in values]


def _opaque(entry: bytes) -> Said:
    return Said({}, lambda: printable(entry[:400].decode(errors="backslashreplace"), 300))


_READERS = {Format.CT: _certificate, Format.SUMDB: _module, Format.REKOR: _rekor, Format.SIGSUM: _sigsum}


def read(format: Format, entry: bytes) -> Said:
    return _READERS.get(format, _opaque)(entry)
