"""What to look for in the logs' entries: `[[watch]]`, and the logs to which each applies."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from witness.c2sp.keys import KeyType
from witness.config.logs import LogSection
from witness.config.values import Section
from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid
from witness.core.head import LogId
from witness.f916.citizens import read_handle, thumbprint
from witness.f916.dossier import EVENTS

if TYPE_CHECKING:
    from witness.config.schema import Config, RegistrySection

NOW = "now"


class Field(StrEnum):
    """What a watch looks at. Each is a key of `[[watch]]`."""

    CITIZEN = "citizen"
    DOMAIN = "domain"
    MODULE = "module"
    IDENTITY = "identity"
    KEY_HASH = "key_hash"
    PATTERN = "pattern"


class Format(StrEnum):
    """What a log's entries are."""

    EVENTS = "1f916-events"
    LEDGER = "1f916-ledger"
    CT = "static-ct"
    SUMDB = "sumdb"
    REKOR = "rekor-v2"
    SIGSUM = "sigsum"
    OPAQUE = "opaque"


# The formats that have each field, and how to say so.
_FOUND_IN = {
    Field.CITIZEN: ({Format.EVENTS}, "a [[registry]]"),
    Field.DOMAIN: ({Format.CT}, 'a [[log]] with api = "static-ct"'),
    Field.MODULE: ({Format.SUMDB}, 'a [[log]] with api = "sumdb"'),
    Field.IDENTITY: ({Format.REKOR}, "a Rekor v2 [[log]]"),
    Field.KEY_HASH: ({Format.REKOR, Format.SIGSUM}, 'a Rekor v2 [[log]], or one with api = "sigsum"'),
    Field.PATTERN: (set(Format), "a [[registry]] or a [[log]]"),
}


def _shaped(text: str, shape: str, what: str) -> str:
    if not re.fullmatch(shape, text):
        raise Invalid(f"{what}, not {quoted(text)}")
    return text


def _domain(text: str) -> str:
    name = text.strip().lower().removeprefix("*.").strip(".")
    what = 'a domain is a name like "example.com", in ASCII (the xn-- form of any other)'
    return _shaped(name, r"([a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}", what)


def _module(text: str) -> str:
    path = text.strip().lower().removesuffix("/...").removesuffix("/*").rstrip("/")
    what = 'a module is a path like "example.com/tool", with no scheme and no version'
    return _shaped(path, r"[a-z0-9-]+(\.[a-z0-9-]+)+(/[a-z0-9._~+-]+)*", what)


def _identity(text: str) -> str:
    name = re.sub(r"^\*(?=@)|[/@]\*?$", "", text.strip().lower())
    what = 'an identity is like "me@example.com", "@example.com" or "https://github.com/owner"'
    return _shaped(name, r"(?!.*[\s*\\^$])(.*@.+|.+://.+|.+!.+)", what)


def _key_hash(text: str) -> str:
    digits = text.strip().lower().removeprefix("sha256:")
    return _shaped(digits, "[0-9a-f]{64}", "a key hash is 64 hex digits")


def _pattern(text: str) -> str:
    if not text:
        raise Invalid("an empty pattern would match every entry")
    return text


_READERS: dict[Field, Callable[[str], str]] = {
    Field.CITIZEN: lambda text: read_handle(text.strip().removeprefix("@")).lower(),
    Field.DOMAIN: _domain,
    Field.MODULE: _module,
    Field.IDENTITY: _identity,
    Field.KEY_HASH: _key_hash,
    Field.PATTERN: _pattern,
}


class Texts(tuple[str, ...]):
    """One text, or a list of them."""

    @classmethod
    def read(cls, value: object) -> Self:
        listed = [value] if isinstance(value, str) else value
        if not (isinstance(listed, list) and listed and all(isinstance(item, str) for item in listed)):
            raise Invalid("this must be text in quotes, or a list of such texts that is not empty")
        return cls(listed)


class WatchSection(Section, frozen=True, kw_only=True):
    name: str | None = None
    """What the watch is called: 1 to 60 characters. It is public, unlike what is watched for. Default:
    `domain-1`, `citizen-2` and so on.
    """
    citizen: Texts | None = None
    """In a 1F916 registry: the events of this handle's keys, bindings and bearer secret."""
    domain: Texts | None = None
    """In static CT logs: a certificate or precertificate for this name, for a subdomain, or for the
    wildcard that covers it, in a DNS name or the common name. Give the `xn--` form of a name that is not
    ASCII.
    """
    module: Texts | None = None
    """In the Go checksum database: this path and those below it. `"github.com/owner"` covers all of an
    owner's modules.
    """
    identity: Texts | None = None
    """In Rekor v2: a certificate for `"me@example.com"`, for anybody `"@example.com"`, or for a URI that
    begins `"https://github.com/owner"` and ends there or at a `/` or `@`. The repository that a workflow
    built counts too. The OIDC issuer is shown, and not filtered. Who issued the certificate is not
    checked.
    """
    key_hash: Texts | None = None
    """In Sigsum and Rekor v2: a signature by the key with this SHA-256, in hex. Sigsum hashes the raw key,
    and Rekor its DER form: `openssl pkey -pubin -in key.pub -outform DER | sha256sum`.
    """
    pattern: Texts | None = None
    """In any log whose entries can be read: this plain text, anywhere in an entry. In Rekor also in its
    identities and its digest in hex, and in Sigsum in the leaf's hex.
    """
    keys: Texts | None = None
    """With `citizen`: the public keys or thumbprints that it is expected to use. An alert then says
    whether a new key is one of them, and a seal that none of them signed is a match too.
    """
    log: Texts | None = None
    """The logs to read: origins, or a registry's `identity_events` or `ledger`. `*` stands for any text. A
    log counts as Rekor v2 if its origin contains `rekor`, or if an `identity` or `key_hash` watch names it
    here. Default: every log that can be read and has the right kind of entries.
    """
    start: int | str | None = None
    """Where the watch begins in each log.

    - Left out: at the newest head of the logs that it has at first, and at entry 0 of a log that joins it
      later.
    - `"now"`: at the newest head of every log. Set this before you add a busy log that is not new.
    - An index, like `0`: at that entry.
    """

    def __post_init__(self) -> None:
        if sum(getattr(self, each) is not None for each in Field) != 1:
            raise ValueError(f"give exactly one of {', '.join(Field)}")
        if self.keys and not self.citizen:
            raise ValueError("keys goes with citizen; a key in Rekor or Sigsum is watched by its key_hash")
        if self.name is not None and not (self.name.isprintable() and 0 < len(self.name) <= 60):
            raise ValueError("name must be 1 to 60 printable characters; it is published")
        if self.start not in (None, NOW) and not (isinstance(self.start, int) and 0 <= self.start < 2**63):
            raise ValueError('start must be "now" or the index of an entry, like 0')
        try:
            self.watch("")
        except Invalid as error:
            raise ValueError(str(error)) from None

    @property
    def kind(self) -> Field:
        return next(each for each in Field if getattr(self, each) is not None)

    def watch(self, name: str) -> "Watch":
        terms = tuple(dict.fromkeys(map(_READERS[self.kind], getattr(self, self.kind))))
        return Watch(name, self.kind, terms, tuple(map(_expected_key, self.keys or ())), self.start)


def _expected_key(text: str) -> str:
    """A thumbprint looks just like a public key, so it is kept as given."""
    if re.fullmatch(r"[A-Za-z0-9_-]{43}", text.strip()):
        return text.strip()
    return thumbprint(PublicKey.pasted(text, "each of keys"))


@dataclass(frozen=True, slots=True)
class Watch:
    name: str
    field: Field
    terms: tuple[str, ...]  # each in its one spelling
    keys: tuple[str, ...]  # public keys or thumbprints
    start: int | str | None

    @property
    def first_index(self) -> int:
        return self.start if isinstance(self.start, int) else 0


def digest(watches: Sequence[Watch]) -> str:
    """How many terms they have, a colon, and a hash of all that they ask for."""
    wanted = sorted((watch.field, watch.terms, watch.keys, str(watch.start)) for watch in watches)
    return f"{sum(len(watch.terms) for watch in watches)}:{sha256(ascii(wanted).encode()).hexdigest()[:16]}"


@dataclass
class Target:
    """A log, and the watches on it."""

    log: LogId
    format: Format
    source: "RegistrySection | LogSection"
    aliases: set[str]  # what `log` may call it
    watches: list[Watch] = field(default_factory=list)
    may_be_absent: bool = False  # a registry need not keep a ledger

    @cached_property
    def digest(self) -> str:
        return digest(self.watches)

    def is_called(self, name: str) -> bool:
        return any(alias == name or fnmatchcase(alias, name) for alias in self.aliases)

    @property
    def obstacle(self) -> str | None:
        """Why its entries cannot be read."""
        if not isinstance(self.source, LogSection):
            return None
        if self.source.api == "rekor-v1":
            return "Rekor v1 serves no entry bundles"
        return None if self.source.url else "its [[log]] has no url"


def targets_of(config: "Config", sections: Sequence[WatchSection]) -> list[Target]:
    """Raises `Invalid` for a watch that could never match."""
    known = list(logs_of(config)) if sections else []
    chosen: dict[tuple[Field, Texts | None], list[Target]] = {}
    for name, section in zip(_names(sections), sections, strict=True):
        watch = section.watch(name)
        if (scope := (watch.field, section.log)) not in chosen:
            try:
                chosen[scope] = _choose(known, *scope)
            except Invalid as error:
                raise Invalid(f"the watch {printable(name)} could never match: {error}") from None
        for target in chosen[scope]:
            target.watches.append(watch)
    return [target for target in known if target.watches]


def _names(sections: Iterable[WatchSection]) -> list[str]:
    seen: Counter[str] = Counter()
    names: dict[str, None] = {}
    for section in sections:
        seen[section.kind] += 1
        if (name := section.name or f"{section.kind}-{seen[section.kind]}") in names:
            raise Invalid(f"two [[watch]] entries have the name {name}; give each its own")
        names[name] = None
    return list(names)


def logs_of(config: "Config") -> Iterator[Target]:
    for registry in config.registry:
        origin = str(registry.origin)
        for name, format in ((EVENTS, Format.EVENTS), ("ledger", Format.LEDGER)):
            log = LogId(origin, name)
            aliases = {name, str(log), origin, origin.partition("://")[2]}
            yield Target(log, format, registry, aliases, may_be_absent=format is Format.LEDGER)
    of_origin: dict[str, list[LogSection]] = {}
    for section in config.log:
        of_origin.setdefault(section.pin.origin, []).append(section)
    for origin, sections in of_origin.items():
        polled = next((section for section in reversed(sections) if section.url), sections[0])
        if polled.api == "tiles" and any(each.vkey.key.type is KeyType.RFC6962 for each in sections):
            polled = replace(polled, api="static-ct")
        if polled.api == "tiles":  # nothing that a log serves says that it is Rekor
            format = Format.REKOR if "rekor" in origin.lower() else Format.OPAQUE
        else:
            format = Format.OPAQUE if polled.api == "rekor-v1" else Format(polled.api)
        yield Target(LogId(origin), format, polled, {origin, *(each.vkey.key.name for each in sections)})


def _choose(known: Sequence[Target], wanted: Field, names: Texts | None) -> list[Target]:
    formats, needs = _FOUND_IN[wanted]
    if names is None:
        suited = [target for target in known if target.format in formats]
        if readable := [target for target in suited if not target.obstacle]:
            return readable
        if suited:
            raise Invalid(f"the entries of {printable(suited[0].log)} cannot be read: {suited[0].obstacle}")
        raise Invalid(f"`{wanted}` needs {needs}, and there is none. Add the log first")
    chosen: dict[LogId, Target] = {}
    for name in names:
        named = [target for target in known if target.is_called(name)]
        if not named:
            raise Invalid(f"no [[registry]] or [[log]] has the origin {quoted(name)}. Add the log first")
        for target in named:
            if target.format is Format.OPAQUE and wanted in (Field.IDENTITY, Field.KEY_HASH):
                target.format = Format.REKOR  # on the operator's word, until its entries show otherwise
        if not (suited := [target for target in named if target.format in formats]):
            raise Invalid(f"`{wanted}` needs {needs}, and {quoted(name)} is not one")
        for target in suited:
            if target.obstacle:
                raise Invalid(f"the entries of {printable(target.log)} cannot be read: {target.obstacle}")
            target.may_be_absent &= len(suited) > 1
            chosen[target.log] = target
    return list(chosen.values())
