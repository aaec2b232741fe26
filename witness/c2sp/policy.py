"""A trust policy (c2sp.org/tlog-policy): the logs, the witnesses, and which of them make a quorum."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote, Verified
from witness.core.encoding import quoted
from witness.core.errors import Invalid, UnknownLog
from witness.core.merkle import EMPTY_ROOT

NONE = "none"


@dataclass(frozen=True, slots=True)
class Group:
    threshold: int
    members: tuple[str, ...]
    witnesses: int  # how many different ones it takes. `all` asks for keys, which one witness may hold


@dataclass(frozen=True, slots=True)
class Assessment:
    """A checkpoint that one of the policy's logs signed, and who cosigned it."""

    log: Verified
    cosignatures: dict[str, Verified]  # by the witness's name in the policy
    quorum_met: bool


@dataclass(slots=True)
class Policy:
    logs: list[VerifierKey] = field(default_factory=list)
    witnesses: dict[str, VerifierKey] = field(default_factory=dict)
    urls: dict[str, str] = field(default_factory=dict)  # of the witnesses that have one
    log_urls: dict[VerifierKey, str] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)  # each after its members
    quorum: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `Invalid`, naming the line."""
        policy = cls()
        for number, line in enumerate(text.split("\n"), 1):
            try:
                if re.search("[\x00-\x08\x0b-\x1f\x7f]", line):
                    raise Invalid("the only control characters allowed are tab and newline")
                if (words := re.findall("[^ \t]+", line)) and not words[0].startswith("#"):
                    policy._read(words)
            except Invalid as error:
                raise Invalid(f"line {number} of the policy: {error}") from None
        if not policy.quorum:
            raise Invalid("the policy has no quorum line; `quorum none` asks for no cosignature")
        return policy

    def check(self, note: SignedNote, origin: str | None = None) -> Assessment:
        """Raises `UnknownLog` or `BadSignature` unless a listed log signed it and no known line fails.

        A log key's name must be the checkpoint's origin. For logs where it is not, such as the Go
        checksum database, the caller names the `origin` that it expects, and any listed key counts.
        """
        checkpoint = note.checkpoint
        if origin not in (None, checkpoint.origin):
            raise UnknownLog(f"the checkpoint's origin is {quoted(checkpoint.origin)}, not {quoted(origin)}")
        if not (keys := [key for key in self.logs if origin or key.name == checkpoint.origin]):
            raise UnknownLog(f"the policy has no log named {quoted(checkpoint.origin)}")
        log = note.open(keys)[0]
        if checkpoint.size == 0 and checkpoint.root != EMPTY_ROOT:
            raise Invalid("a checkpoint of size 0 must have the empty tree's root")
        cosigned = {name: found for name, key in self.witnesses.items() for found in note.verify([key])}
        return Assessment(log, cosigned, self.is_quorum(cosigned))

    def is_quorum(self, witnesses: Collection[str]) -> bool:
        """Keys of one name are one witness: its keys before and after a rotation, or of two algorithms."""
        met = {name: {key.name} for name, key in self.witnesses.items() if name in witnesses}
        for name, group in self.groups.items():
            members = [met[member] for member in group.members if member in met]
            if len(members) >= group.threshold and len(behind := set().union(*members)) >= group.witnesses:
                met[name] = behind
        return self.quorum == NONE or self.quorum in met

    def _read(self, words: list[str]) -> None:
        match words:
            case ["log", vkey, *url] if len(url) < 2:
                self.logs.append(_new_key(vkey, self.logs))
                self.log_urls |= {self.logs[-1]: url[0]} if url else {}
            case ["witness", name, vkey, *url] if len(url) < 2:
                key = _new_key(vkey, self.witnesses.values())
                if key.type not in (KeyType.ED25519_COSIGNATURE, KeyType.ML_DSA_44):
                    raise Invalid(f"a witness's vkey has type 0x04 or 0x06, not 0x{key.type:02x}")
                self.witnesses[self._new_name(name)] = key
                self.urls |= {name: url[0]} if url else {}
            case ["group", name, threshold, *members] if members:
                self.groups[self._new_name(name)] = self._group(threshold, members)
            case ["quorum", name]:
                if self.quorum:
                    raise Invalid("there is a quorum line already")
                self.quorum = name if name == NONE else self._defined(name)
            case _:
                raise Invalid(
                    "expected `log VKEY [URL]`, `witness NAME VKEY [URL]`, "
                    "`group NAME K MEMBER...` or `quorum NAME`"
                )

    def _group(self, threshold: str, members: list[str]) -> Group:
        taken = {member for group in self.groups.values() for member in group.members}
        for member in members:
            if self._defined(member) in taken:
                raise Invalid(f"{quoted(member)} is a group member already, and may count only once")
            taken.add(member)
        words = {"any": 1, "all": len(members)}
        count = int(threshold) if re.fullmatch("[0-9]{1,9}", threshold) else words.get(threshold, 0)
        if not 1 <= count <= len(members):
            raise Invalid(f"the threshold must be any, all, or 1 to {len(members)}, not {quoted(threshold)}")
        return Group(count, tuple(members), 1 if threshold == "all" else count)

    def _defined(self, name: str) -> str:
        if name not in self.witnesses and name not in self.groups:
            raise Invalid(f"no earlier line defines a witness or group {quoted(name)}")
        return name

    def _new_name(self, name: str) -> str:
        if name == NONE or name in self.witnesses or name in self.groups:
            raise Invalid(f"the name {quoted(name)} is taken")
        return name


def _new_key(vkey: str, earlier: Collection[VerifierKey]) -> VerifierKey:
    key = VerifierKey.parse(vkey)
    if any(other.raw == key.raw for other in earlier):
        raise Invalid("an earlier line has the same public key")
    return key
