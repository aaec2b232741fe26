"""Who the witness is: its keys past and present, and which of them signs now."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey, PublicKey, Signer
from witness.core.errors import Invalid, LocalError
from witness.f916.witness_rotation import ROTATIONS_FILE, Rotation, chain_through, read_record
from witness.keys.history import copies, is_written, key_lock, read_rotations, write_rotations
from witness.keys.sources import Keyring, source_of
from witness.system.clock import iso
from witness.system.files import read_text

if TYPE_CHECKING:
    from witness.c2sp.cosign import Cosigner


class PublicIdentity(Protocol):
    """What all of a node may know of its keys. Only `witness.signer` gets the rest."""

    rotations: tuple[Rotation, ...]
    public_keys: frozenset[PublicKey]

    def key_at(self, now: int) -> PublicKey: ...

    def upcoming(self, now: int) -> Rotation | None: ...

    def refresh(self) -> None: ...

    def publish(self) -> None: ...

    def learn(self, path: Path) -> None: ...


class Identity:
    def __init__(self, keyring: Keyring, name: str, cosign: Sequence[str], where: str = "memory") -> None:
        self.where = where
        self._name = name
        self._cosign = cosign
        self._cosigners: dict[PublicKey, list[Cosigner]] = {}
        self._signers: dict[PublicKey, Signer] = {}
        self._adopt(keyring, ())

    @classmethod
    def of(cls, signer: Signer, name: str = "witness", cosign: Sequence[str] = ("ed25519",)) -> "Identity":
        """One key that never changes."""
        return Identity(Keyring(signer.public_key, {signer.public_key: signer}.get), name, cosign)

    def _adopt(self, keyring: Keyring, rotations: tuple[Rotation, ...]) -> None:
        self._keyring = keyring
        self.rotations = rotations  # oldest first
        self._oldest = rotations[0].old if rotations else keyring.first
        self.public_keys = frozenset({self._oldest, *(rotation.new for rotation in rotations)})

    def key_at(self, now: int) -> PublicKey:
        started = [rotation.new for rotation in self.rotations if rotation.starts_at <= now]
        return started[-1] if started else self._oldest

    def upcoming(self, now: int) -> Rotation | None:
        return next((rotation for rotation in self.rotations if rotation.starts_at > now), None)

    def signer(self, now: int) -> Signer:
        """The key in force at that instant."""
        if signer := self.signer_of(key := self.key_at(now)):
            return signer
        if rotation := self.upcoming(now):
            raise LocalError(
                f"the key {key} is in force until {iso(rotation.starts_at)}, but {self.where} does not hold "
                "it. Keep the old key there, before the new one, until then."
            )
        raise LocalError(f"the key {key} is in force, but {self.where} does not hold it. Put it there.")

    def signer_of(self, key: PublicKey) -> Signer | None:
        """A key of ours that we can still sign with."""
        if key not in self._signers and key in self.public_keys and (signer := self._keyring.find(key)):
            self._signers[key] = signer
        return self._signers.get(key)

    def refresh(self) -> None:
        """Notice a rotation that another process made. It is cheap."""

    def publish(self) -> None:
        """Put the record of rotations back into `public_dir`, if it is missing or damaged there."""

    def learn(self, path: Path) -> None:
        """Take in the rotations of another copy of their record, if they fit ours."""

    def cosigners(self, now: int) -> "list[Cosigner]":
        return self.cosigners_of(self.signer(now))

    def cosigners_of(self, signer: Signer) -> "list[Cosigner]":
        """ML-DSA's key is derived from the Ed25519 seed, so a key in ssh-agent gives only Ed25519."""
        if signer.public_key not in self._cosigners:
            from witness.c2sp.cosign import Ed25519Cosigner, MlDsaCosigner

            made: list[Cosigner] = []
            try:
                if "ed25519" in self._cosign:
                    made.append(Ed25519Cosigner(self._name, signer))
                if "ml-dsa-44" in self._cosign and isinstance(signer, PrivateKey):
                    made.append(MlDsaCosigner(self._name, _ml_dsa_seed(signer)))
            except Invalid as error:
                raise LocalError(f"[node] `name` cannot name a C2SP key: {error}") from None
            if not made:
                raise LocalError('ssh-agent cannot sign with ML-DSA. Add "ed25519" to `cosign` in [node].')
            self._cosigners[signer.public_key] = made
        return self._cosigners[signer.public_key]


def _ml_dsa_seed(key: PrivateKey) -> bytes:
    # Breaking Ed25519 reveals the scalar, which is a hash of the seed, so the ML-DSA key would survive it.
    return HKDF(SHA256(), 32, None, b"witness-node.ml-dsa-44.v1").derive(key.key.private_bytes_raw())


class _Configured(Identity):
    def __init__(self, config: Config) -> None:
        self._config = config
        self._source = source_of(config)
        self._seen = self._marks()
        super().__init__(self._source.open(), config.node.name, config.node.cosign, str(self._source))
        self._link(self._keyring)

    def _link(self, keyring: Keyring) -> None:
        """Rotations that are known stay known, whatever becomes of the files."""
        try:
            rotations = chain_through(self._oldest, [*self.rotations, *read_rotations(self._config)])
        except Invalid as error:
            raise LocalError(
                f"{error}. Compare {ROTATIONS_FILE} in state_dir with the one in public_dir, "
                "and remove the one that is wrong."
            ) from None
        self._adopt(keyring, rotations)

    def _marks(self) -> list[object]:
        paths = [*copies(self._config), *([self._source.path] if self._source.path else [])]
        marks: list[object] = []
        for path in paths:
            try:
                status = path.stat()
                marks.append((status.st_ino, status.st_ctime_ns, status.st_size))
            except OSError:
                marks.append(None)
        return marks

    def refresh(self) -> None:
        if (marks := self._marks()) == self._seen:
            return
        self._seen = marks
        try:
            self._link(self._source.open())
        except (LocalError, OSError) as error:
            import structlog

            structlog.get_logger().warning("going on with the keys already loaded", cause=str(error))

    def learn(self, path: Path) -> None:
        with suppress(Invalid):
            self._adopt(
                self._keyring, chain_through(self._oldest, [*read_record(read_text(path)), *self.rotations])
            )
        self.publish()  # before the store names a key that only these lead to

    def publish(self) -> None:
        if not self.rotations or is_written(self._config, self.rotations):
            return
        with suppress(BlockingIOError), key_lock(self._config, wait=False):
            with suppress(LocalError):  # read first, or we might write over a rotation made a moment ago
                self._link(self._keyring)
            write_rotations(self._config, self.rotations)


def load_identity(config: Config) -> Identity:
    """Never makes a key."""
    identity = _Configured(config)
    if not any(map(identity.signer_of, identity.public_keys)):
        raise LocalError(f"{identity.where} does not hold the key {config.key.ssh_agent}. Run ssh-add.")
    return identity
