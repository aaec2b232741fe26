"""What this machine remembers of one label, so that an older state of the log cannot be replayed to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import dropwhile
from pathlib import Path

import msgspec

from witness.core.errors import Invalid, LocalError
from witness.f916.seals import Seal, Signed
from witness.seal.policy import Policy
from witness.seal.tail import Progress
from witness.system.files import locked, read_text, write_atomic


class Seen(msgspec.Struct, frozen=True):
    """The newest seal that was seen or made here."""

    digest: str
    event: str | None = None  # its chain hash
    signed_at: int | None = None
    made_here: bool = False
    after: str | None = None  # the chain hash of a seal that it must follow

    @property
    def signed(self) -> Signed:
        return self.digest, self.signed_at

    def among(self, seals: Sequence[Seal]) -> bool:
        later = dropwhile(lambda seal: self.after not in (None, seal.event.hash), seals)
        return any(map(self.names, later))

    def names(self, seal: Seal) -> bool:
        same_event = self.event in (None, seal.event.hash)
        same_time = self.signed_at in (None, seal.signed[1])
        return self.digest == seal.digest and same_event and same_time


class Remembered(msgspec.Struct):
    seal: Seen | None = None
    progress: Progress | None = None
    # A dossier can leave out older seals unnoticed, and their public signatures would then look new.
    replaced: set[Signed] = msgspec.field(default_factory=set)
    check_id: int = 0  # of the newest check whose signature was found, where the next search begins

    def advance(self, newest: Seen) -> None:
        if self.seal and self.seal.signed != newest.signed:
            self.replaced.add(self.seal.signed)
        self.seal = newest


class Memory:
    def __init__(self, policy: Policy, label: str) -> None:
        assert policy.trust.registry_key
        folder = policy.state_folder / policy.trust.registry_key.raw.hex()[:16]
        self.path = folder / f"{policy.handle.lower()}.{label}.json"
        self.dossier = folder / f"{policy.handle.lower()}.dossier"
        self.manifest = self.path.with_suffix(".manifest")  # of the newest seal, if that is a folder's
        self._handle = policy.handle.lower()

    def digest_key(self, key_id: str) -> Path:
        return self.path.with_name(f"{self._handle}.{key_id}.digest-key")

    def keep_manifest(self, manifest: bytes) -> None:
        """It only serves to name the files that differ, so a failure to keep it is no error."""
        with suppress(OSError):
            if not self.manifest.exists() or self.manifest.read_bytes() != manifest:
                write_atomic(self.manifest, manifest, mode=0o600)

    def read(self) -> Remembered:
        if not self.path.exists():
            return Remembered()
        try:
            return msgspec.json.decode(read_text(self.path), type=Remembered)
        except (Invalid, msgspec.DecodeError) as error:
            raise LocalError(
                f"{self.path} is damaged ({error}). Restore it, or delete it to forget the newest seal"
            ) from None

    @contextmanager
    def changing(self) -> Iterator[Remembered]:
        """Read, change and write under a lock, so that a slow check cannot undo a newer seal."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.path.with_suffix(".lock")):
            remembered = self.read()
            before = msgspec.json.encode(remembered)
            yield remembered
            if (after := msgspec.json.encode(remembered)) != before:
                write_atomic(self.path, after + b"\n", mode=0o600)
