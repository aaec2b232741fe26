"""Whose signatures count, and whether the checker brought those keys or found them in the folder."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Self

from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.c2sp.policy import Policy
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid
from witness.system.files import read_text
from witness.system.urls import base_url
from witness.trail.folder import Folder
from witness.trail.settings import Witness, witness_key

Answers = dict[VerifierKey, SignedNote | str]  # what each witness holds, or why we do not know


@dataclass(frozen=True, slots=True)
class Trust:
    keys: Sequence[VerifierKey] = ()  # the trail's key is one of them; none if the checker brought none
    witnesses: dict[VerifierKey, str | None] = field(default_factory=dict)  # with their URLs
    policy: Policy | None = None  # without one, any witness is a quorum
    own_witnesses: bool = False

    @classmethod
    def brought(
        cls,
        key: str | None,
        witnesses: Sequence[Witness],
        policy_file: Path | None,
        vkeys: Sequence[str] = (),
    ) -> Self:
        """`vkeys` are of witnesses that will not be asked."""
        keys = [] if key is None else [VerifierKey.pasted(key)]
        if keys and keys[0].type is not KeyType.ED25519:
            raise Invalid("that is not a trail's vkey, which `witness trail entry` prints")
        known = dict.fromkeys(map(witness_key, vkeys)) | listed(witnesses)
        if policy_file is None:
            return cls(keys, known, own_witnesses=bool(known))
        if keys or known:
            raise Invalid("give either a policy, or a key and witnesses: a policy names both")
        policy = Policy.parse(read_text(policy_file))
        urls = {name: base_url(url) for name, url in policy.urls.items()}
        known = {key: urls.get(name) for name, key in policy.witnesses.items()}
        return cls(policy.logs, known, policy, own_witnesses=True)

    def completed_from(self, folder: Folder) -> "Trust":
        """The folder's own list stands in when the checker brought no witness."""
        return self if self.own_witnesses else Trust(self.keys, listed(folder.witnesses()))

    def refuse_owner(self, origin: str, is_signer: Callable[[VerifierKey], object]) -> None:
        """An owner's vkey is the one that `init --owner` prints. To bring it is a mistake, and no forgery."""
        if any(key.name == origin for key in self.keys):
            return
        for key in self.keys:
            if origin.startswith(f"{key.name}/") and is_signer(VerifierKey.of(origin, key.type, key.raw)):
                raise Invalid(
                    f"{printable(key.name)} is an owner's key, which cannot tell one of its trails from "
                    "another. Bring this trail's own, as `witness trail policy` printed it when it was made"
                )

    def cosigners(self, note: SignedNote) -> dict[VerifierKey, int]:
        """Who cosigned, and when (ms). Raises `BadSignature` if a known witness's line fails."""
        return {found.key: (found.time or 0) * 1000 for found in note.verify(self.witnesses)}

    def is_quorum(self, cosigners: Collection[VerifierKey]) -> bool:
        if not cosigners or self.policy is None:
            return bool(cosigners)
        return self.policy.is_quorum(
            [name for name, key in self.policy.witnesses.items() if key in cosigners]
        )


def listed(witnesses: Sequence[Witness]) -> dict[VerifierKey, str | None]:
    return {VerifierKey.parse(witness.vkey): witness.url for witness in witnesses}


def policy_text(folder: Folder, quorum: str = "1") -> str:
    """The folder's key and witnesses as a tlog-policy, for a checker to keep elsewhere.

    `quorum` is a number of witnesses, or "all". The keys of one name are one witness.
    """
    lines, by_name = [f"log {folder.key}"], defaultdict[str, list[str]](list)
    for number, witness in enumerate(folder.witnesses(), 1):
        lines.append(f"witness w{number} {witness.vkey} {witness.url}")
        by_name[VerifierKey.parse(witness.vkey).name].append(f"w{number}")
    if quorum in ("1", "any"):
        members = " ".join(chain(*by_name.values()))
        return "\n".join(
            [*lines, f"group witnesses any {members}\nquorum witnesses" if members else "quorum none"]
        )
    if not by_name or quorum not in ("all", *map(str, range(2, len(by_name) + 1))):
        raise Invalid(
            f"the quorum must be `all` or a number up to that of the trail's witnesses, which is {len(by_name)}, "
            f"not {quoted(quorum)}. Keys of one name are one witness"
        )
    groups = {"-".join(keys): keys for keys in by_name.values()}
    lines += [f"group {name} any {' '.join(keys)}" for name, keys in groups.items() if len(keys) > 1]
    return "\n".join([*lines, f"group witnesses {quorum} {' '.join(groups)}", "quorum witnesses"])
