"""A trail's folder: its files, its locks, and the way to its keys, which lie elsewhere."""

import secrets
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Self

from witness.c2sp.keys import MAX_NAME, NoteSigner, read_name
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.system.files import cause, locked, sync_folder, write_atomic
from witness.system.keytext import read_key_file
from witness.trail.cipher import Cipher
from witness.trail.event import Event, read_line
from witness.trail.journal import EVENTS, Journal
from witness.trail.keyring import VARIABLE, Keyring
from witness.trail.settings import FORMAT_1, MAX_SILENCE, Settings, Witness, read_silence

SETTINGS, HEAD, ANCHORS = "trail.json", "head.json", "anchors.jsonl"
KEY = "private.key"  # in format 1


class Folder:
    def __init__(self, path: Path, keyring: Keyring | None = None, identity: Path | None = None) -> None:
        """`identity` is a file that reads the payloads: an escrow recipient's key, or the reading key."""
        self.path = path
        self.keyring = keyring or Keyring()
        self._identity = identity
        self._cipher: Cipher | None = None
        self.key = self.settings().key
        # The chain starts from the key, so its events fit no other trail.
        self.journal = Journal(path, sha256(f"{FORMAT_1}\n{self.key}\n".encode()).hexdigest())

    @classmethod
    def create(
        cls,
        path: Path,
        origin: str | None = None,
        witnesses: Iterable[Witness] = (),
        max_silence: str = MAX_SILENCE,
        *,
        owner: str | None = None,
        escrow: Iterable[PublicKey] = (),
        encrypted: bool = True,
        keyring: Keyring | None = None,
    ) -> Self:
        name, max_silence, keyring = _origin(origin, owner), read_silence(max_silence), keyring or Keyring()
        for file in (SETTINGS, KEY, EVENTS, ANCHORS, HEAD):
            if (path / file).exists():
                raise LocalError(
                    f"{printable(path / file)} exists, and is never overwritten. Use a new folder"
                )
        with keyring.writing(path):
            signing, reading = keyring.owner_key(owner) if owner else PrivateKey(), keyring.reading_key()
            if not owner:
                keyring.keep("signing", signing)
        key = NoteSigner(name, signing).key
        wrapped = _wrapped(Cipher.of(reading, str(key)), escrow)
        settings = Settings(key, tuple(witnesses), max_silence, owner, reading.public_key, encrypted, wrapped)
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomic(path / EVENTS, b"", mode=0o600, overwrite=False)
            write_atomic(path / SETTINGS, bytes(settings), overwrite=False)
            sync_folder(path.resolve().parent)
        except OSError as error:
            raise LocalError(f"cannot make a trail: {cause(error)}") from None
        return cls(path, keyring)

    def __reduce__(self) -> tuple[object, ...]:
        """Another process finds the secret for itself."""
        return type(self), (self.path, self.keyring, self._identity)

    def settings(self) -> Settings:
        if not (path := self.path / SETTINGS).is_file():
            raise LocalError(
                f"{printable(self.path)} is not a trail: it has no {SETTINGS}. `witness trail init` makes one"
            )
        return Settings.read(path)

    def change(self, changed: Callable[[Settings], Settings]) -> None:
        with self.journal.turn():
            write_atomic(self.path / SETTINGS, bytes(changed(self.settings())))

    def witnesses(self) -> list[Witness]:
        return list(self.settings().witnesses)

    def require_witnesses(self) -> list[Witness]:
        if not (witnesses := self.witnesses()):
            raise LocalError("this trail lists no witness yet: `witness trail anchor DIR --witness URL VKEY`")
        return witnesses

    def add_witnesses(self, witnesses: Iterable[Witness]) -> None:
        """A witness that is listed already takes the new URL."""
        self.change(lambda kept: replace(kept, witnesses=(*kept.witnesses, *witnesses)))

    def add_escrow(self, cipher: Cipher, recipients: Iterable[PublicKey]) -> None:
        self.change(lambda kept: replace(kept, escrow={**kept.escrow, **_wrapped(cipher, recipients)}))

    def upkeep(self) -> AbstractContextManager[None]:
        """Held while signing, anchoring or redacting. Recording never waits for it."""
        return locked(self.path / "lock", read_only=True)  # another user may have made it

    def signing_file(self) -> Path:
        if (self.path / KEY).exists():
            return self.path / KEY
        owner = self.settings().owner
        return self.keyring.file_of_owner(owner) if owner else self.keyring.file_of("signing", self.key.raw)

    def signer(self) -> NoteSigner:
        return NoteSigner(self.key.name, self.signing_key())

    def signing_key(self) -> PrivateKey:
        with self.journal.turn(shared=True):  # a recorder may be moving the key
            if not (path := self.signing_file()).exists():
                raise _missing("signing", path)
            key = read_key_file(path)
        if key.public_key.raw != self.key.raw:
            raise LocalError(
                f"{printable(path)} is not the key that {SETTINGS} names. Restore your copy of it"
            )
        return key

    def reading_file(self) -> Path | None:
        """None in format 1."""
        key = self.settings().reading_key
        return (self._identity or self.keyring.file_of("reading", key.raw)) if key else None

    def cipher(self, *, required: bool = False) -> Cipher | None:
        """None in format 1, and, unless it is `required`, for a user who lacks the key."""
        if self._cipher or not (path := self.reading_file()):
            return self._cipher
        with suppress(PermissionError):
            if self._identity or path.is_file():
                self._cipher = self._unlock(path)
        if required and not self._cipher:
            raise _missing("reading", path)
        return self._cipher

    def reader(self) -> Callable[[bytes], Event]:
        """Reads a line, and its payload if this user has the key. Ask for it once the lines are taken."""
        cipher = self.cipher()
        return lambda line: read_line(line, cipher)

    def _unlock(self, path: Path) -> Cipher:
        settings, key = self.settings(), read_key_file(path)
        if key.public_key == settings.reading_key:
            return Cipher.of(key, str(self.key))
        if not (wrapped := settings.escrow.get(str(key.public_key))):
            raise LocalError(
                f"{printable(path)} is neither this trail's reading key nor an escrow recipient's"
            )
        try:
            return Cipher.unwrapped(wrapped, key)
        except Invalid as error:
            raise LocalError(f"{printable(self.path / SETTINGS)} is damaged: {error}") from None


def _origin(origin: str | None, owner: str | None) -> str:
    if origin is not None and owner is not None:
        raise Invalid("give an origin or an owner: an owner's trails get random names, so that none repeats")
    prefix = "trail" if owner is None else read_name(owner)
    name = f"{prefix}/{secrets.token_hex(8)}" if origin is None else read_name(origin)
    if not name.isprintable() or len(name.encode()) > MAX_NAME:
        raise Invalid(f"the origin must be printable text of at most {MAX_NAME} bytes")
    return name


def _wrapped(cipher: Cipher, recipients: Iterable[PublicKey]) -> dict[str, str]:
    return {str(recipient): cipher.wrapped_for(recipient) for recipient in recipients}


def _missing(use: str, path: Path) -> LocalError:
    escrow = " An escrow recipient reads with --identity." * (use == "reading")
    return LocalError(
        f"this trail's {use} key is not at {printable(path)}. "
        f"Restore it there from your backup, or set ${VARIABLE} to its folder.{escrow}"
    )
