"""What the witnesses' lines are worth for the heads of a run. Every decision is a value, without wording."""

from collections import defaultdict
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from witness.core.head import Head
from witness.verify.feeds import Feeds, Voice
from witness.verify.heads import Heads
from witness.verify.lines import Line, as_origin
from witness.verify.quorum import Quorum
from witness.verify.report import Verdict
from witness.verify.tracks import Word, is_ended
from witness.verify.trust import Trust


class Worth(Enum):
    """Of one line about a head."""

    COUNTS = auto()
    FIRST_OBSERVATION = auto()  # signed, but with no claim of continuity
    # Anybody could have written these.
    COPY = auto()
    UNANCHORED = auto()
    DISPUTE = auto()  # another root, with no signature that counts
    # These are ignored.
    ELSEWHERE = auto()  # of another registry
    OUTAGE = auto()
    UNPINNED = auto()
    NO_REGISTRY = auto()
    NOT_WHOLE = auto()  # without a line_sig, from a witness that signs its lines whole
    # These fail the run.
    REFUSAL = auto()
    OTHER_ROOT = auto()
    BAD_SIGNATURE = auto()
    OTHER_REGISTRY_KEY = auto()


FAILS_THE_LOG = {Worth.REFUSAL, Worth.OTHER_ROOT, Worth.BAD_SIGNATURE}
FAILS_ALL_LOGS = {Worth.OTHER_REGISTRY_KEY}


class Cover(NamedTuple):
    """How well some leaves of a head are witnessed."""

    verdict: Verdict
    counted: set[str]  # the pinned keys that count
    signers: set[str]  # those, and first observations
    sizes: list[int]  # of the heads that the counted keys signed
    dispute: str | None  # the place of another root, if no pinned witness vouches for this one


class Weighing:
    def __init__(self, feeds: Feeds, trust: Trust, heads: Heads) -> None:
        self._feeds = feeds
        self._trust = trust
        self._heads = heads
        self._signed = cache(lambda line: heads.pin.signed(line.head))
        self._countersigns = cache(Line.signature_holds)
        self._continuous: defaultdict[Head, set[str]] = defaultdict(set)  # pinned keys that count
        self._signers: defaultdict[Head, set[str]] = defaultdict(set)  # those, and first observations
        self._copied: set[Head] = set()  # repeated by somebody whom we cannot identify
        self._disputed: dict[Head, str] = {}  # contradicted by such a somebody
        self._origins = self._our_origins()
        self.pinned = {str(key) for key in trust.witness_keys}
        self.quorum = Quorum(trust, feeds.rotations, feeds.tenures)
        self.edited = [(key, fault) for (key, of), fault in feeds.edited.items() if self._ours(of)]
        self.chains = [(key, chain) for (key, of), chain in feeds.chains.items() if self._ours(of)]
        self._broken = {key for key, _ in self.edited} | {key for key, chain in self.chains if chain.fault}

    def take(self, line: Line, whole: bool, place: str, head: Head) -> Worth | None:
        """A line about the log and size of `head`. None if there is nothing to say of the line itself."""
        if line.root != head.root.hex() and (other := self._signed(line)):
            self._heads.compare(other)  # a fork, which is evidence whoever shows it
            return None
        worth, key = self._worth(line, whole, head), line.witness_public_key or ""
        match worth:
            case Worth.COUNTS if key in self._continuous[head]:
                return None
            case Worth.COUNTS:
                self._signers[head].add(key)
                self._continuous[head].add(key)
            case Worth.FIRST_OBSERVATION:
                self._signers[head].add(key)
            case Worth.COPY | Worth.UNANCHORED:
                self._copied.add(head)
            case Worth.DISPUTE:
                self._disputed[head] = place
        return worth

    def _worth(self, line: Line, whole: bool, head: Head) -> Worth | None:
        key, same_root = line.witness_public_key or "", line.root == head.root.hex()
        if self._elsewhere(line, same_root):
            return Worth.ELSEWHERE
        if line.refused:
            return Worth.REFUSAL if line.accuses else Worth.OUTAGE
        if line.countersigned and self.pinned and key not in self.pinned:
            return Worth.UNPINNED
        if line.countersigned and not line.registry:
            return Worth.NO_REGISTRY
        if not same_root:
            return Worth.OTHER_ROOT if key in self.pinned and self._countersigns(line) else Worth.DISPUTE
        if not line.countersigned:
            return Worth.COPY
        if not self._countersigns(line):
            return Worth.BAD_SIGNATURE
        if key in self._broken:
            return None
        if key not in self.pinned:
            return Worth.UNANCHORED
        chained_from = self._feeds.chained_from.get(Voice(key, line.registry, line.log))
        if not whole and chained_from is not None and head.size >= chained_from:
            return Worth.NOT_WHOLE
        if not self._heads.pinned and line.registry_sig and line.created_at and not self._signed(line):
            return Worth.OTHER_REGISTRY_KEY
        return Worth.COUNTS if line.continuous else Worth.FIRST_OBSERVATION

    def cover(self, head: Head, leaves: int) -> Cover | None:
        """By the lines taken so far. None if a file that could not be read may hold a refusal."""
        if self._feeds.unread and not self._trust.quorum:  # only a quorum says that some may be absent
            return None
        holding = self._heads.holding(head, leaves)
        counted = {key for each in holding for key in self._continuous[each]}
        signers = {key for each in holding for key in self._signers[each]}
        if self.quorum.is_met(counted):
            verdict = Verdict.WITNESSED
        elif self.quorum.is_met(signers) or (not self.pinned and holding & self._copied):
            verdict = self._trust.unwitnessed
        else:
            verdict = Verdict.WITNESS_UNUSABLE
        sizes = sorted(each.size for each in holding if self._continuous[each])
        return Cover(verdict, counted, signers, sizes, None if signers else self._disputed.get(head))

    def lacking(self, log: str, signers: set[str]) -> dict[str, Head | None]:
        """The witnesses that could yet join `signers`, each with its newest head."""
        newest = self.newest(log)
        return {
            key: newest.get(key)
            for key in sorted((self.pinned or newest.keys()) - signers)
            if key not in self._broken and not self.quorum.keys_of(key) & signers
        }

    def newest(self, log: str) -> dict[str, Head]:
        """The largest head that each pinned witness, or each witness if none is pinned, says it signed."""
        found: dict[str, Head] = {}
        for voice, line in self._feeds.newest.items():
            if voice.log == log and voice.key and self._heard(voice) and (head := self._signed(line)):
                found[voice.key] = max(found.get(voice.key, head), head, key=lambda each: each.size)
        return found

    def standing_refusals(self, log: str | None) -> list[tuple[Voice, Line, str]]:
        """Of each voice, the last registry-signed head that it refused and has not got past."""
        found = []
        for voice, refusals in self._feeds.standing.items():
            if refusals and log in (None, voice.log) and (voice.key is None or self._heard(voice)):
                signed = [*self._feeds.signed[voice], *self._signed_under_later_keys(voice)]
                if left := [each for each in refusals if not is_ended(each, signed)]:
                    last = max(left, key=lambda each: (each.day, each.turn))
                    found.append((voice, last.line.said, f"line {last.number} of {last.name}"))
        return found

    def _signed_under_later_keys(self, voice: Voice) -> list[Word]:
        return [
            word
            for key in (self.quorum.keys_of(voice.key) if voice.key else ())
            if self._feeds.tenures.may_precede([voice.key or ""], [key])
            for word in self._feeds.signed.get(replace(voice, key=key), ())
        ]

    def _heard(self, voice: Voice) -> bool:
        return self._ours(voice.registry) and (not self.pinned or voice.key in self.pinned)

    def _our_origins(self) -> set[str]:
        """A folder may hold several registries. Ours is the one whose lines carry its signature."""
        if self._trust.origin:
            return {self._trust.origin}
        samples = (*self._feeds.newest.values(), *(line for line, _ in self._feeds.lines))
        return {as_origin(line.registry) for line in samples if line.registry and self._signed(line)}

    def _ours(self, registry: str | None) -> bool:
        return not registry or not self._origins or as_origin(registry) in self._origins

    def _elsewhere(self, line: Line, same_root: bool) -> bool:
        """Whether a line that shows no second signed root is about another registry's log of this name."""
        if same_root:
            return not line.accuses and not self._ours(line.registry)
        if self._origins:
            return not self._ours(line.registry)
        # No line shows which origin is ours, but the pinned key did not sign this one's head.
        foreign = bool(self._heads.pinned and line.registry and line.registry_sig)
        return foreign and (line.refused or self._countersigns(line))
