"""A trail's folder: its settings, its key and its locks."""

import os
import secrets
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Self

from witness.c2sp.keys import MAX_NAME, KeyType, NoteSigner, VerifierKey
from witness.core import jsontext
from witness.core.ed25519 import PrivateKey
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid, LocalError
from witness.system.clock import read_duration
from witness.system.files import cause, read_text, sync_folder, write_atomic
from witness.system.keytext import key_text, read_key_file
from witness.system.urls import base_url
from witness.trail.journal import EVENTS, Journal, holding

FORMAT = "witness-node.trail.v1"
MAX_SILENCE = "1h"
SETTINGS, KEY, HEAD, ANCHORS = "trail.json", "private.key", "head.json", "anchors.jsonl"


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


def check_format(document: jsontext.Json, expected: str, path: Path) -> None:
    found = document.get("format")
    if found == expected:
        return
    family = expected.rstrip("0123456789")
    if isinstance(found, str) and found.startswith(family) and found[len(family) :].isdigit():
        raise LocalError(
            f"{printable(path)} has the format {quoted(found)}, from a newer release. "
            "Nothing was changed: upgrade witness-node"
        )
    raise Invalid(f"its format must be {expected!r}, not {quoted(found)}")


def read_silence(value: object) -> str:
    if not read_duration(value):
        raise Invalid("a duration must be longer than zero")
    return str(value).strip()


@dataclass(frozen=True, slots=True)
class Settings:
    """What `trail.json` holds."""

    key: VerifierKey
    witnesses: tuple[Witness, ...]
    max_silence: str | None  # None in a trail from before it was kept

    def __bytes__(self) -> bytes:
        listed = {witness.vkey: {"url": witness.url, "vkey": witness.vkey} for witness in self.witnesses}
        settings = {"format": FORMAT, "vkey": str(self.key), "witnesses": list(listed.values())}
        return jsontext.indented(settings | ({"max_silence": self.max_silence} if self.max_silence else {}))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.key = self.settings().key
        # The chain starts from the key, so its events fit no other trail.
        self.journal = Journal(path, sha256(f"{FORMAT}\n{self.key}\n".encode()).hexdigest())

    @classmethod
    def create(
        cls, path: Path, origin: str | None, witnesses: Iterable[Witness], max_silence: str = MAX_SILENCE
    ) -> Self:
        private = PrivateKey()
        name = f"trail/{secrets.token_hex(8)}" if origin is None else origin
        if not name.isprintable() or len(name.encode()) > MAX_NAME:
            raise Invalid(f"the origin must be printable text of at most {MAX_NAME} bytes")
        settings = bytes(Settings(NoteSigner(name, private).key, tuple(witnesses), read_silence(max_silence)))
        for file in (SETTINGS, KEY, EVENTS, ANCHORS, HEAD):
            if (path / file).exists():
                raise LocalError(
                    f"{printable(path / file)} exists, and is never overwritten. Use a new folder"
                )
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomic(path / KEY, key_text(private, None), mode=0o600, overwrite=False)
            write_atomic(path / EVENTS, b"", mode=0o600, overwrite=False)
            write_atomic(path / SETTINGS, settings, overwrite=False)
            sync_folder(path.resolve().parent)
        except OSError as error:
            raise LocalError(f"cannot make a trail: {cause(error)}") from None
        return cls(path)

    def witnesses(self) -> list[Witness]:
        return list(self.settings().witnesses)

    def require_witnesses(self) -> list[Witness]:
        if not (witnesses := self.witnesses()):
            raise LocalError("this trail lists no witness yet: `witness trail anchor DIR --witness URL VKEY`")
        return witnesses

    def add_witnesses(self, witnesses: Iterable[Witness]) -> None:
        """A witness that is listed already takes the new URL."""
        with self.upkeep():
            kept = self.settings()
            write_atomic(self.path / SETTINGS, bytes(replace(kept, witnesses=(*kept.witnesses, *witnesses))))

    def upkeep(self) -> AbstractContextManager[None]:
        """Held while signing, anchoring or redacting. Recording never waits for it."""
        return holding(self.path / "lock", flags=os.O_CREAT)

    def signer(self) -> NoteSigner:
        path = self.path / KEY
        if (signer := NoteSigner(self.key.name, read_key_file(path))).key != self.key:
            raise LocalError(
                f"{printable(path)} is not the key that {SETTINGS} names. Restore your copy of it"
            )
        return signer

    def settings(self) -> Settings:
        path = self.path / SETTINGS
        if not path.is_file():
            raise LocalError(
                f"{printable(self.path)} is not a trail: it has no {SETTINGS}. `witness trail init` makes one"
            )
        try:
            settings = jsontext.load_object(read_text(path), "it")
            check_format(settings, FORMAT, path)
            match settings:
                case {"vkey": str(vkey), "witnesses": list(listed)}:
                    witnesses = tuple(map(_read_witness, listed))
                    return Settings(VerifierKey.parse(vkey), witnesses, _kept_silence(settings))
            raise Invalid("it must hold a vkey and a list of witnesses")
        except Invalid as error:
            raise LocalError(f"{printable(path)} is damaged: {error}. Restore it from a backup") from None


def _read_witness(entry: object) -> Witness:
    match entry:
        case {"url": str(url), "vkey": str(vkey)}:
            return Witness(url, vkey)
    raise Invalid("each witness must have a url and a vkey")


def _kept_silence(settings: jsontext.Json) -> str | None:
    try:
        return read_silence(settings["max_silence"]) if "max_silence" in settings else None
    except Invalid as error:
        raise Invalid(f"max_silence: {error}") from None
