"""Whose seals to accept, and on what terms. Keep it where the memory's writers cannot change it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted
from witness.core.errors import Invalid, WitnessError
from witness.f916.citizens import read_handle
from witness.seal.outcomes import Reason, Stop
from witness.system.dns import read_domain
from witness.system.files import StrPath
from witness.system.home import state_home
from witness.system.urls import base_url, canonical_origin, origin_of
from witness.verify.policy import NamedWitness, read_policy, sources_of, with_witnesses
from witness.verify.trust import Trust, read_witness_keys

ReadLog = Literal["seal", "key", "none"]


@dataclass(frozen=True, kw_only=True)
class Policy:
    """Keys are base64url text, and durations are seconds. A value that cannot be used raises `Stop`."""

    handle: str
    registry_key: str
    registry: str | None = None  # its URL; only a check of a bundle needs none
    origin: str | None = None  # the registry's own origin, where `registry` is a proxy
    witnesses: Sequence[StrPath] = ()  # files, folders or URLs
    witness_keys: Sequence[str] = ()  # "OLD,NEW" is one witness, before and after a rotation
    quorum: int | None = None  # the default is every witness in `witness_keys`
    agent_keys: Sequence[str] = ()  # accept only seals signed by one of these public keys
    domain: str | None = None  # it must name the handle and one of its active keys
    max_age: float | None = None
    allow_unsigned: bool = False
    read_log: ReadLog = "seal"  # from which event on to read the log itself, to see that none is hidden
    digest_key: StrPath | None = None  # a file; the seal is then an HMAC-SHA-256 of the content
    state_dir: StrPath | None = None  # where the newest seal is remembered
    plain_digest: bool = False  # seal the plain SHA-256 even of short content or a folder
    named: Sequence[NamedWitness] = ()  # these two come from a policy file
    file: Path | None = None

    @classmethod
    def from_file(cls, path: StrPath, **terms: Any) -> Self:
        """`terms` take the place of the file's."""
        try:
            found = read_policy(Path(path))
        except Invalid as error:
            raise Stop(Reason.LOCAL, str(error)) from None
        if "handle" not in (terms := found.terms | terms):
            raise Stop(Reason.LOCAL, f"{path} has no handle under [seal], and none is given")
        return cls(named=found.witnesses, file=found.path.absolute(), **terms)

    def __post_init__(self) -> None:
        try:
            for name in ("witnesses", "witness_keys", "agent_keys"):
                if isinstance(getattr(self, name), str | os.PathLike):
                    raise Invalid(f"{name} must be a list, even of one")
            for name in ("origin", "domain", "digest_key"):
                if getattr(self, name) == "":
                    raise Invalid(f"{name} is empty. To do without it, give None")
            if self.read_log not in get_args(ReadLog):
                raise Invalid(f"read_log must be seal, key or none, not {quoted(self.read_log)}")
            if self.max_age is not None and not (isinstance(self.max_age, int | float) and self.max_age >= 0):
                raise Invalid(f"max_age must be a number of seconds, not {quoted(self.max_age)}")
            if self.plain_digest and self.digest_key:
                raise Invalid("a digest is either plain or keyed: give plain_digest or digest_key, not both")
            read_handle(self.handle)
            _ = self.trust, self.signers, self.signed_origin, self.domain and read_domain(self.domain)
        except WitnessError as error:
            raise Stop(Reason.LOCAL, str(error)) from None

    @cached_property
    def trust(self) -> Trust:
        return with_witnesses(
            self.named,
            PublicKey.pasted(self.registry_key or "", "the registry's key"),
            list(map(read_witness_keys, self.witness_keys)),
            self.quorum,
            self.signed_origin if self.origin else None,  # a URL alone may be an alias of the signed origin
        )

    @cached_property
    def signers(self) -> frozenset[PublicKey]:
        return frozenset(PublicKey.pasted(key, "an agent's key") for key in self.agent_keys)

    @cached_property
    def signed_origin(self) -> str | None:
        """The registry that a dated signature must have been made for."""
        if self.origin:
            return canonical_origin(self.origin)
        return origin_of(self.url) if self.registry else None

    @property
    def sources(self) -> list[str]:
        """Where the witnesses' lines are."""
        return [*sources_of(self.named), *map(str, self.witnesses)]

    @property
    def url(self) -> str:
        if not self.registry:
            raise Stop(Reason.LOCAL, "the registry's URL is missing")
        return base_url(self.registry)

    @property
    def state_folder(self) -> Path:
        if self.state_dir is not None:
            return Path(self.state_dir)
        return state_home() / "seals"
