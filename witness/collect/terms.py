"""What to collect: a registry with its witnesses and quorum, or a C2SP log with its tlog-policy."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from witness.c2sp.policy import Policy
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.system.files import StrPath, read_text
from witness.system.urls import base_url, canonical_origin, origin_of
from witness.verify.policy import NamedWitness, is_tlog_policy, read_policy, sources_of, with_witnesses
from witness.verify.sources import is_url
from witness.verify.trust import Trust, read_witness_keys


@dataclass(frozen=True, kw_only=True)
class Registry:
    """Keys are base64url text. A value that cannot be used raises `WitnessError`."""

    registry: str  # its URL
    registry_key: str
    origin: str | None = None  # count only lines about this origin
    witnesses: Sequence[StrPath] = ()  # files, folders or URLs
    witness_keys: Sequence[str] = ()  # "OLD,NEW" is one witness
    quorum: int | None = None  # the default is all
    logs: Sequence[str] = ()  # the default is all that the registry lists or a witness signs
    lead: str | None = None  # the name or key of the witness that `verify.mjs` sees; the default is the first
    named: Sequence[NamedWitness] = ()  # from a policy file

    @classmethod
    def from_file(cls, path: StrPath, **terms: Any) -> Self:
        """`terms` take the place of the file's."""
        found = read_policy(Path(path))
        filed = {name: value for name, value in found.terms.items() if name in cls.__dataclass_fields__}
        if "registry" not in (terms := filed | terms):
            raise LocalError(f"{path} has no url under [registry], and none is given")
        return cls(named=found.witnesses, **terms)

    def __post_init__(self) -> None:
        for name in ("witnesses", "witness_keys", "logs"):
            if isinstance(getattr(self, name), str | os.PathLike):
                raise LocalError(f"{name} must be a list, even of one")
        for url in (base_url(self.registry), *filter(is_url, self.sources)):
            origin_of(url)
        if not self.trust.witness_keys:
            raise LocalError("no witness is pinned: give --witness-key, or a policy that names witnesses")
        if not self.sources:
            raise LocalError("no witness's lines are named: give --witness, or a `source` in the policy")
        if self.lead and not any(self.lead in (each.name, *map(str, each.keys)) for each in self.pinned):
            raise LocalError("the lead must be the name or the key of a pinned witness")

    @cached_property
    def trust(self) -> Trust:
        return with_witnesses(
            self.named,
            PublicKey.pasted(self.registry_key, "the registry's key"),
            list(map(read_witness_keys, self.witness_keys)),
            self.quorum,
            canonical_origin(self.origin) if self.origin else None,
        )

    @cached_property
    def pinned(self) -> Sequence[NamedWitness]:
        """In the order given. Without a policy, the start of a key is its witness's name."""
        keys = dict.fromkeys(map(read_witness_keys, self.witness_keys))
        return self.named or [NamedWitness(f"{min(map(str, each))[:12]}…", each, ()) for each in keys]

    @property
    def sources(self) -> list[str]:
        given = (
            text.strip() if is_url(text) else str(Path(text).absolute()) for text in map(str, self.witnesses)
        )
        return list(dict.fromkeys([*sources_of(self.named), *given]))


@dataclass(frozen=True, kw_only=True)
class Tlog:
    """A value that cannot be used raises `WitnessError`."""

    policy_file: StrPath  # a tlog-policy
    tiles: StrPath | None = None  # the log's URL or folder; the default is its URL in the policy
    origin: str | None = None  # the default is the name of the policy's log key

    def __post_init__(self) -> None:
        asked = self.policy.urls
        for name, url in asked.items():
            try:
                base_url(url)
            except Invalid as error:
                raise LocalError(f"the URL of the witness {name}: {error}") from None
        if not asked or not self.policy.is_quorum(asked):
            raise LocalError(f"too few witnesses in {self.policy_file} have a URL for its quorum to be met")
        _ = self.location

    @cached_property
    def policy(self) -> Policy:
        try:
            return Policy.parse(read_text(Path(self.policy_file)))
        except Invalid as error:
            raise LocalError(f"{self.policy_file} cannot be used as a policy: {error}") from None

    @cached_property
    def log(self) -> str:
        if not (names := {key.name for key in self.policy.logs}):
            raise LocalError(f"{self.policy_file} has no `log` line")
        if not self.origin and len(names) > 1:
            raise LocalError(f"{self.policy_file} has {len(names)} logs: name one with --log ORIGIN")
        return self.origin or names.pop()

    @property
    def expected_origin(self) -> str | None:
        """For `Policy.check`. Where a key has the log's name, another log's key does not stand in for it."""
        return None if any(key.name == self.log for key in self.policy.logs) else self.log

    @cached_property
    def location(self) -> str:
        log, urls = self.log, self.policy.log_urls
        listed = [url for key, url in urls.items() if key.name == log or len(self.policy.logs) == 1]
        if not self.tiles and not listed:
            raise LocalError(f"the policy gives no URL for {log}: name its URL or folder with --tiles")
        place = str(self.tiles or listed[0])
        return Path(place).absolute().as_uri() if self.tiles and not is_url(place) else base_url(place)


def read_terms(path: StrPath) -> Registry | Tlog:
    """From a policy file or a tlog-policy, which are told apart by their content."""
    return Tlog(policy_file=path) if is_tlog_policy(Path(path)) else Registry.from_file(path)
