"""`trail.json`, which holds no secret."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import msgspec

from witness.c2sp.keys import KeyType, VerifierKey
from witness.core import jsontext
from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid, LocalError
from witness.system.clock import read_duration
from witness.system.files import read_text
from witness.system.urls import base_url

FORMAT_1, FORMAT_2 = "witness-node.trail.v1", "witness-node.trail.v2"
MAX_SILENCE = "1h"


@dataclass(frozen=True, slots=True)
class Witness:
    """A tlog-witness: the URL before `/add-checkpoint`, and its cosigning vkey."""

    url: str
    vkey: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", base_url(self.url).removesuffix("/add-checkpoint"))
        object.__setattr__(self, "vkey", str(witness_key(self.vkey)))


def witness_key(vkey: str) -> VerifierKey:
    key = VerifierKey.pasted(vkey)
    if key.type not in (KeyType.ED25519_COSIGNATURE, KeyType.ML_DSA_44):
        raise Invalid("that is a log's vkey; a witness's is one that `witness key show` prints there")
    return key


def check_format(document: jsontext.Json, known: tuple[str, ...], path: Path) -> None:
    found = document.get("format")
    if found in known:
        return
    family = known[-1].rstrip("0123456789")
    if isinstance(found, str) and found.startswith(family) and found[len(family) :].isdigit():
        raise LocalError(
            f"{printable(path)} has the format {quoted(found)}, from a newer release. "
            "Nothing was changed: upgrade witness-node"
        )
    raise Invalid(f"its format must be {known[-1]!r}, not {quoted(found)}")


def read_silence(value: object) -> str:
    try:
        if not read_duration(value):
            raise Invalid("a duration must be longer than zero")
    except Invalid as error:
        raise Invalid(f"max_silence: {error}") from None
    return str(value).strip()


class _Stored(msgspec.Struct, omit_defaults=True):
    format: str
    vkey: str
    witnesses: list[Witness]
    max_silence: str | None = None
    owner: str | None = None
    reading_key: str | None = None
    encrypted: bool = True
    escrow: dict[str, str] = {}


@dataclass(frozen=True, slots=True)
class Settings:
    key: VerifierKey
    witnesses: tuple[Witness, ...] = ()
    max_silence: str | None = None  # None in a trail from before it was kept
    owner: str | None = None  # the name whose key signs it; None if the key is the trail's own
    reading_key: PublicKey | None = None  # None in format 1
    encrypted: bool = True
    escrow: Mapping[str, str] = field(default_factory=dict)  # the trail's secret, wrapped for each public key

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            document = jsontext.load_object(read_text(path), "it")
            check_format(document, (FORMAT_1, FORMAT_2), path)
            stored = msgspec.convert(document, _Stored)
            return cls(
                VerifierKey.parse(stored.vkey),
                tuple(stored.witnesses),
                None if stored.max_silence is None else read_silence(stored.max_silence),
                stored.owner,
                None if stored.format == FORMAT_1 else PublicKey.parse(stored.reading_key, "reading_key"),
                stored.encrypted,
                stored.escrow,
            )
        except (Invalid, msgspec.ValidationError, UnicodeError) as error:
            raise LocalError(
                f"{printable(path)} is damaged: {printable(error)}. Restore it from a backup"
            ) from None

    def __bytes__(self) -> bytes:
        stored = _Stored(
            FORMAT_2 if self.reading_key else FORMAT_1,
            str(self.key),
            list({witness.vkey: witness for witness in self.witnesses}.values()),
            self.max_silence,
            self.owner,
            str(self.reading_key) if self.reading_key else None,
            self.encrypted,
            dict(self.escrow),
        )
        return jsontext.indented(msgspec.to_builtins(stored))
