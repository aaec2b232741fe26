"""The pinned witnesses, with the keys that each has rotated to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from gossip.lineage import SKEW, Succession, onward
from witness.core.ed25519 import PublicKey
from witness.f916.witness_rotation import Rotation
from witness.verify.policy import NamedWitness
from witness.verify.quorum import Quorum, Tenures
from witness.verify.trust import Trust


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    keys: frozenset[str]
    sources: tuple[str, ...]  # that a policy gives for it


class Roster:
    def __init__(self, trust: Trust, pinned: Sequence[NamedWitness], rotations: Iterable[Rotation]) -> None:
        self._trust = trust
        self._pinned = pinned
        self._offered = list(rotations)
        self.rotations: list[Rotation] = []  # those that lead on from a pinned key
        self._known: dict[str, Succession] = {}
        self.keys = {str(key): key for key in trust.witness_keys}
        while step := next((each for each in self._offered if self._is_next(each)), None):
            self.rotations.append(step)
            self._known[str(step.old)] = Succession(str(step.new), step.starts_at, step.starts_at)
            self.keys[str(step.new)] = step.new
        joined = self.quorum(Tenures())
        by_keys: dict[frozenset[str], list[NamedWitness]] = {}
        for each in pinned:
            by_keys.setdefault(joined.keys_of(str(min(each.keys, key=str))), []).append(each)
        self.members = [
            Member(" = ".join(e.name for e in same), keys, tuple(s for e in same for s in e.sources))
            for keys, same in by_keys.items()
        ]

    def _is_next(self, rotation: Rotation) -> bool:
        return str(rotation.old) in self.keys and str(rotation.old) not in self._known

    def quorum(self, tenures: Tenures) -> Quorum:
        return Quorum(self._trust, self.rotations, tenures)

    def holds(self, key: str, at: int) -> bool:
        """Whether a witness signed with that key at that time. A key that was given up may have been stolen."""
        return key in self.keys and (key not in self._known or at < self._known[key].starts_at + SKEW)

    def member(self, key: str) -> Member | None:
        return next((each for each in self.members if key in each.keys), None)

    def following(self, offered: Iterable[Rotation], now: int) -> "Roster":
        """With those of these rotations that lead on from a witness's key, and whose time has come."""
        due = [replace(each, statements=()) for each in offered if each.starts_at <= now + SKEW]
        barred = [str(self._trust.registry_key)]
        keys: list[PublicKey] = [self.keys[name] for name in sorted(self.keys)]
        if not (new := [step for key in keys for step in onward(key, self._known, due, barred)]):
            return self
        return Roster(self._trust, self._pinned, [*self.rotations, *new])
