"""The policy file: a registry, the witnesses by name and the quorum, for `seal`, `verify` and `fetch`."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.f916.citizens import read_handle
from witness.system.clock import read_duration
from witness.system.dns import read_domain
from witness.system.files import read_text
from witness.system.urls import base_url, canonical_origin, origin_of
from witness.verify.sources import is_url
from witness.verify.trust import Keys, Trust, read_witness_keys

MAX_POLICY = 1 << 20

_TOML = re.compile(r"^[ \t]*(\[|[\w.]+[ \t]*=)", re.MULTILINE)


class _Table(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key must not quietly weaken a check."""


class _Registry(_Table):
    key: str
    url: str | None = None
    origin: str | None = None


class _Witness(_Table):
    name: str
    key: str | list[str]
    source: str | list[str] = []


class _Seal(_Table):
    handle: str | None = None
    agent_keys: list[str] | None = None
    domain: str | None = None
    max_age: str | None = None
    allow_unsigned: bool | None = None
    read_log: Literal["seal", "key", "none"] | None = None
    plain_digest: bool | None = None
    digest_key: str | None = None
    state_dir: str | None = None


class _Document(_Table):
    registry: _Registry
    quorum: int | None = None
    witness: list[_Witness] = []
    seal: _Seal = msgspec.field(default_factory=_Seal)


@dataclass(frozen=True, slots=True)
class NamedWitness:
    name: str
    keys: Keys
    sources: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PolicyFile:
    path: Path
    witnesses: tuple[NamedWitness, ...]
    terms: dict[str, Any]  # the rest, as `seal.Policy` names them


def is_tlog_policy(path: Path) -> bool:
    """No line of one begins as TOML's lines do. Of a file that is empty or cannot be read, only the name tells."""
    try:
        text = read_text(path, MAX_POLICY).strip()
    except Invalid:
        text = ""
    return not _TOML.search(text) if text else path.suffix != ".toml"


def read_policy(path: Path) -> PolicyFile:
    """Raises `Invalid`. Relative paths start at the file's folder."""
    text = read_text(path, MAX_POLICY).rstrip("\x1a\n")
    try:
        return _checked(msgspec.convert(tomllib.loads(text), _Document), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise Invalid(f"{path} is not valid TOML: {printable(error)}") from None
    except (Invalid, LocalError, ValueError, RuntimeError) as error:
        hint = ". `quorum` goes above the first table" * ("unknown field `quorum`" in str(error))
        raise Invalid(f"{path}: {printable(error).replace('`$.', '`')}{hint}") from None


def _checked(document: _Document, path: Path) -> PolicyFile:
    def place(text: str) -> Path:
        if not text.strip() or "\0" in text:
            raise Invalid("a path is empty, or holds a NUL")
        return path.absolute().parent / Path(text).expanduser()

    def source(text: str) -> str:
        return origin_of(text) and text.strip() if is_url(text) else str(place(text))

    witnesses = []
    for each in document.witness:
        if not each.name.isprintable() or not 0 < len(each.name) <= 100:
            raise Invalid("a witness's name is 1 to 100 printable characters")
        try:
            keys = read_witness_keys(",".join(_listed(each.key)))
            witnesses.append(NamedWitness(each.name, keys, tuple(map(source, _listed(each.source)))))
        except Invalid as error:
            raise Invalid(f"witness {each.name}: {error}") from None
    for what, values in (
        ("name", [each.name for each in witnesses]),
        ("key", [str(key) for each in witnesses for key in each.keys]),
    ):
        if twice := [value for value, count in Counter(values).items() if count > 1]:
            raise Invalid(f"two witnesses have the {what} {twice[0]}")

    registry, key = document.registry, PublicKey.pasted(document.registry.key, "the registry's key")
    with_witnesses(witnesses, key, (), document.quorum, None)
    given = {"registry": registry.url, "origin": registry.origin, **msgspec.structs.asdict(document.seal)}
    readers: dict[str, Any] = {
        "registry": base_url,
        "origin": canonical_origin,
        "handle": read_handle,
        "agent_keys": lambda keys: [str(PublicKey.pasted(each, "an agent's key")) for each in keys],
        "domain": read_domain,
        "max_age": read_duration,
        "digest_key": place,
        "state_dir": place,
    }
    terms = {
        name: readers[name](value) if name in readers else value
        for name, value in (given | {"registry_key": str(key), "quorum": document.quorum}).items()
        if value is not None
    }
    return PolicyFile(path, tuple(witnesses), terms)


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def with_witnesses(
    named: Sequence[NamedWitness],
    registry_key: PublicKey | None,
    others: Sequence[Keys],
    quorum: int | None,
    origin: str | None,
) -> Trust:
    """The trust in a policy's witnesses, or else in `others`. Raises `LocalError`."""
    if named and others:
        raise LocalError("the policy names its witnesses, so pin any other there too")
    trust = Trust.of(registry_key, others or [each.keys for each in named], quorum, origin)
    return replace(trust, names={str(key): each.name for each in named for key in each.keys})


def sources_of(named: Sequence[NamedWitness]) -> list[str]:
    return list(dict.fromkeys(source for each in named for source in each.sources))
