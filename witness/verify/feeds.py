"""One pass over the witnesses' files, which keeps only what concerns the heads of a run.

A long feed holds far too many countersignatures to verify, and nearly all are of other heads. So a file's lines
settle among themselves where a witness stands: whoever can add one can also cut one. But any witness can put
lines in another's name into its own file, so only what is verified changes what another file has said.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.core.jsontext import Json, loads
from witness.f916.chain import Chain, is_signed
from witness.f916.lines import COUNTERSIGNED, GAP, countersigned_by
from witness.f916.witness_rotation import Rotation
from witness.system.files import MAX_LINE, read_lines, require_text
from witness.system.urls import canonical_origin
from witness.verify.collected import Collected, Excerpt
from witness.verify.forks import ForkFinder
from witness.verify.quorum import Moment, Tenures
from witness.verify.sources import files_in, rotations_near

MAX_DISTINCT = 10_000  # different lines about the heads of one run, and witnesses and logs in its files

_MAX_ORIGIN = 300
_CONTINUITY = re.compile(r"verified from [0-9]+")


class Line(msgspec.Struct, frozen=True, gc=False):
    """What a line says about a head. The repeats of an idle log are equal."""

    log: str | None = None
    tree_size: int | None = None
    root: str | None = None
    created_at: int | None = None
    registry_sig: str | None = None
    registry: str | None = None
    status: str | None = None
    consistency: str | None = None
    witness_sig: str | None = None
    witness_public_key: str | None = None

    @property
    def head(self) -> Json:
        row = {"log": self.log, "tree_size": self.tree_size, "root": self.root}
        return row | {"created_at": self.created_at, "sig": self.registry_sig}

    @property
    def countersigned(self) -> bool:
        return self.status == COUNTERSIGNED and bool(self.witness_sig and self.witness_public_key)

    def signature_holds(self) -> bool:
        """Whether it is a countersignature by the key that it names."""
        try:
            return countersigned_by(msgspec.structs.asdict(self), PublicKey.parse(self.witness_public_key))
        except Invalid:
            return False

    @property
    def continuous(self) -> bool:
        """Only a head that was proved to extend an earlier one earns the top verdict (SPEC section 6)."""
        return bool(_CONTINUITY.fullmatch(self.consistency or ""))

    @property
    def refused(self) -> bool:
        return (self.status or "").startswith("refused") or self.status == "registry_signature_invalid"

    @property
    def accuses(self) -> bool:
        """A witness that could not get a proof has found nothing."""
        outage = (self.consistency or "").startswith("unavailable (")
        return self.refused and not outage and self.status != "refused-consistency-unavailable"


class WholeLine(Line, frozen=True, gc=False):
    at: str | None = None
    seq: int | None = None
    prev: str | None = None
    line_sig: str | None = None
    checkpoints: Any = None
    offered: Any = None
    collected: str | None = None

    @property
    def said(self) -> Line:
        return Line(*_said(self))


_said = attrgetter(*Line.__struct_fields__)
_decode = msgspec.json.Decoder(WholeLine).decode
_TYPES = {each.name: each.type for each in msgspec.structs.fields(WholeLine)}


class Voice(msgspec.Struct, frozen=True, gc=False):
    """One witness key, on one log of one registry."""

    key: str | None
    registry: str | None
    log: str | None


@dataclass(slots=True)
class Feeds:
    # Lines about the wanted heads, with whether each was signed whole, and where it first stands.
    lines: dict[tuple[Line, bool], str] = field(default_factory=dict)
    newest: dict[Voice, Line] = field(default_factory=dict)  # the largest countersigned head
    # A refusal with no countersignature since, and its place.
    standing: dict[Voice, tuple[Line, str]] = field(default_factory=dict)
    chained_from: dict[Voice, int] = field(default_factory=dict)  # the smallest size signed whole
    chains: dict[tuple[str, str | None], Chain] = field(default_factory=dict)  # by key and registry
    tenures: Tenures = field(default_factory=Tenures)  # of the pinned keys
    rotations: set[Rotation] = field(default_factory=set)
    collected: list[Collected] = field(default_factory=list)
    excerpted: set[Voice] = field(default_factory=set)  # in `newest` only by a collected file, or unverified
    edited: dict[tuple[str, str | None], str] = field(default_factory=dict)  # as `chains`, in collected files
    unusable: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    unread: bool = False  # a file is there that may hold lines, and could not be read
    overflow: bool = False


def read_feeds(
    sources: Iterable[Path],
    wanted: Collection[tuple[str, int]],
    pinned: Collection[PublicKey],
    forks: ForkFinder,
) -> Feeds:
    """`forks` is shown every head, wanted or not."""
    reader = _Reader(wanted, {str(key) for key in pinned}, forks)
    for source in sources:
        reader.feeds.rotations |= rotations_near(source)
        try:
            paths = files_in(source)
        except Invalid as error:
            reader.feeds.unusable.append(str(error))
            continue
        for path in paths:
            try:
                reader.read(path)
            except Invalid as error:
                reader.feeds.unusable.append(str(error))
                reader.feeds.unread |= path.exists()
    for collected in reader.feeds.collected:  # last, so that they change nothing that the others have said
        reader.read_collected(collected)
    reader.settle()
    for chain in reader.feeds.chains.values():
        chain.finish()
    return reader.feeds


class _Word(msgspec.Struct, gc=False):
    """A countersignature or a refusal."""

    line: WholeLine
    size: int
    day: str  # empty where only its turn counts
    turn: int  # in the order of reading
    text: str
    name: str
    number: int

    def follows(self, other: "_Word") -> bool:
        """Only a line that is signed whole can follow one that is, since no other has a signed time."""
        if other.line.line_sig:
            return bool(self.line.line_sig) and (self.line.seq or 0) > (other.line.seq or 0)
        if self.day and other.day and self.day != other.day:  # files come in any order
            return self.day > other.day
        return self.turn > other.turn

    def is_signed(self) -> bool:
        line = self.line
        if line.line_sig:
            return is_signed(self.text, line.witness_public_key or "")
        return (
            not line.registry or line.signature_holds()
        )  # the first has a voice of its own, and never counts


@dataclass(slots=True)
class _Track:
    """Where a voice stands in one file."""

    newest: _Word | None = None  # the last countersignature of the largest head
    # Of heads that the registry signed. One that is later and no smaller takes the place of another.
    refusals: list[_Word] = field(default_factory=list)
    collected_at: str | None = None  # in a collected file: the time of its last line


def _ends(word: _Word, refusal: _Word) -> bool:
    """`witness.mjs` refuses a stale cache's old head. A node refuses only on evidence."""
    return word.follows(refusal) or (not refusal.line.line_sig and refusal.size < word.size)


def _stands(refusal: _Word, track: _Track, signed: list[_Word]) -> bool:
    """`signed` are the voice's verified countersignatures, from any files but collected ones."""
    largest = max((word.size for word in signed), default=0)
    if track.newest and track.newest.size >= largest and _ends(track.newest, refusal):
        return False
    if (at := track.collected_at) is None:
        return not any(_ends(word, refusal) for word in signed if word.size == largest)
    later = (word for word in signed if "" < at < (word.line.at or ""))
    return not any(not refusal.line.line_sig or word.follows(refusal) for word in later)


class _Reader:
    """Each step for one line is taken 100,000 times for a year's feed, so lines are copied only if kept."""

    def __init__(self, wanted: Collection[tuple[str, int]], pinned: set[str], forks: ForkFinder) -> None:
        self.feeds = Feeds()
        self._wanted = wanted
        self._pinned = pinned
        self._forks = forks
        self._tracks: dict[Voice, _Track] = {}  # of the file that is being read
        self._read: dict[Voice, list[_Track]] = {}  # of those before
        self._turn = 0

    def read(self, path: Path) -> None:
        name, first, used = str(path), "", False
        skipped: list[int] = []
        last_key = None  # `witness.mjs` puts no key on a refusal
        self._next_file()
        collected = None
        for number, text in read_lines(path):
            first = first or text or f"a line of more than {MAX_LINE:,} characters"
            if not text or not (line := parse_line(text)):
                skipped += [number] if len(skipped) < 6 else []
            elif line.collected:
                if not collected:
                    self.feeds.collected.append(collected := Collected(name))
                collected.add(number, text)
                used = True
            else:
                if line.witness_public_key and not last_key:
                    self._attribute(line.witness_public_key)
                last_key = line.witness_public_key or last_key
                used = self._take(line, text, last_key, name, number) or used
        if not used:
            require_text(first, name)
            found = f"it begins {printable(first, 100)!r}" if first else "it is empty"
            self.feeds.unusable.append(f"{name} holds no witness line: {found}")
        elif skipped:
            numbers = ", ".join(map(str, skipped[:5])) + (" and more" if len(skipped) > 5 else "")
            self.feeds.skipped.append(f"{name}: skipped what is not a whole JSON object, at line {numbers}")

    def _take(self, line: WholeLine, text: str, speaker: str | None, name: str, number: int) -> bool:
        """False if it is no witness line."""
        key, at, log, size = line.witness_public_key, line.at or "", line.log, line.tree_size
        if key and at and key in self._pinned:
            self._date(line, key, at, text, name)
        if key and line.line_sig:
            self._chain(line, key, text, (name, number))
        if log and size is not None:
            self._forks.notice(log, size, line.root, line.created_at, line.registry_sig)
            self._follow(line, Voice(speaker, line.registry, log), size, at[:10], text, name, number)
            if (log, size) in self._wanted:
                self._keep(line.said, bool(line.line_sig), name, number)
        if not (line.checkpoints or line.offered):
            return bool((log and size is not None) or line.line_sig)
        for row in _rows(line.checkpoints):
            self._forks.notice_row(row.head)
            if (row.log, row.tree_size) in self._wanted:
                self._keep(row, False, name, number)
        for row in _rows([line.offered]):
            self._forks.notice_row(row.head)
        return True

    def _next_file(self) -> None:
        for voice, track in self._tracks.items():
            if voice in self._read or self._has_room(self._read):
                self._read.setdefault(voice, []).append(track)
        self._tracks = {}

    def settle(self) -> None:
        """Put together what each file has said of each voice."""
        self._next_file()
        feeds, opens = self.feeds, self._forks.pin.signed
        for voice, tracks in self._read.items():
            words = [(word, word.is_signed(), track) for track in tracks if (word := track.newest)]
            own = [word for word, signed, track in words if signed and track.collected_at is None]
            ranked = sorted(words, key=lambda each: (each[1], each[0].size, each[0].turn), reverse=True)
            if lines := [word.line for word, _, _ in ranked]:
                feeds.newest[voice] = next((line for line in lines if opens(line.head)), lines[0]).said
                feeds.excerpted.update([] if own else [voice])
            if refusals := [each for track in tracks for each in track.refusals if _stands(each, track, own)]:
                last = max(refusals, key=lambda each: (each.day, each.turn))
                feeds.standing[voice] = last.line.said, f"line {last.number} of {last.name}"

    def read_collected(self, collected: Collected) -> None:
        """Its lines are in order, and settle among themselves which of its refusals stand."""
        feeds, name = self.feeds, collected.name
        if collected.fault:
            feeds.unusable.append(f"{name} is a collected file that cannot be used: {collected.fault}")
            feeds.unread = True
            return
        feeds.rotations |= collected.rotations
        self._next_file()
        lines = [(each, line) for each in collected.excerpts if (line := parse_line(each.text))]
        voices = [Voice(line.witness_public_key or each.key, line.registry, line.log) for each, line in lines]
        last_at = {voice: line.at or "" for voice, (_, line) in zip(voices, lines, strict=True)}
        for voice, (excerpt, line) in zip(voices, lines, strict=True):
            stale = line.countersigned and "" < last_at[voice][:10] < collected.first_day
            self._take_excerpt(excerpt, line, voice, name, counts=not stale)
            if stale and voice.key in self._pinned:
                feeds.unusable.append(
                    f"{name}: the lines of witness {str(voice.key)[:12]}… on {line.log} end on "
                    f"{last_at[voice][:10]}. From a URL, they must reach yesterday"
                )
        for voice, track in self._tracks.items():
            track.collected_at = last_at[voice]

    def _take_excerpt(
        self, excerpt: Excerpt, line: WholeLine, voice: Voice, name: str, *, counts: bool
    ) -> None:
        key, whole = line.witness_public_key, bool(line.line_sig)
        if key and whole and (key in self._pinned or not self._pinned) and not is_signed(excerpt.text, key):
            fault = f"line {excerpt.number} of {name} was edited: its line_sig does not verify"
            self.feeds.edited.setdefault((key, line.registry), fault)
        if key and line.at and key in self._pinned:
            self._date(line, key, line.at, excerpt.text, f"feed {excerpt.feed} of {name}")
        if line.log and line.tree_size is not None:
            self._forks.notice_row(line.head)
            self._follow(line, voice, line.tree_size, "", excerpt.text, name, excerpt.number)
            if counts:  # of any head, since the file's proofs may lead to it
                self._keep(line.said, whole, name, excerpt.number)

    def _attribute(self, key: str) -> None:
        """The refusals that a file begins with are of the first key that it names."""
        self._tracks = {msgspec.structs.replace(voice, key=key): each for voice, each in self._tracks.items()}

    def _date(self, line: WholeLine, key: str, at: str, text: str, name: str) -> None:
        if line.line_sig:
            self.feeds.tenures.signed(key, Moment(at, line.seq, line.registry or ""), text)
        else:
            self.feeds.tenures.claimed(key, at, name)

    def _has_room(self, kept: Collection[object]) -> bool:
        self.feeds.overflow |= (full := len(kept) >= MAX_DISTINCT)
        return not full

    def _keep(self, line: Line, whole: bool, name: str, number: int) -> None:
        if (line, whole) not in self.feeds.lines and self._has_room(self.feeds.lines):
            self.feeds.lines[line, whole] = f"line {number} of {name}"

    def _follow(
        self, line: WholeLine, voice: Voice, size: int, day: str, text: str, name: str, number: int
    ) -> None:
        if not (track := self._tracks.get(voice)):
            if not self._has_room(self._tracks):
                return
            track = self._tracks[voice] = _Track()
        if line.line_sig and size < self.feeds.chained_from.get(voice, size + 1):
            self.feeds.chained_from[voice] = size
        self._turn += 1
        word = _Word(line, size, day, self._turn, text, name, number)
        if line.countersigned:
            if not (last := track.newest) or size > last.size or (size == last.size and word.follows(last)):
                track.newest = word
        elif line.accuses and self._forks.pin.signed(line.head):
            while track.refusals and (last := track.refusals[-1]).size <= size and not last.follows(word):
                track.refusals.pop()
            track.refusals.append(word)

    def _chain(self, line: WholeLine, key: str, text: str, place: tuple[str, int]) -> None:
        chains = self.feeds.chains
        if not (chain := chains.get((key, line.registry))):
            if (self._pinned and key not in self._pinned) or not self._has_room(chains):
                return
            try:
                chain = chains[key, line.registry] = Chain(PublicKey.parse(key))
            except Invalid:
                return
        chain.add(line.seq, line.prev, line.at or "", text, place)
        if line.status == GAP:
            chain.add_note(text)


@lru_cache(maxsize=64)
def as_origin(registry: str) -> str:
    """`witness.mjs` signs an origin as it was typed."""
    try:
        return canonical_origin(registry)
    except Invalid:
        return registry[:_MAX_ORIGIN]


def parse_line(text: str) -> WholeLine | None:
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    with suppress(Invalid):  # a field of another type, or a lone surrogate, must not hide a refusal
        if isinstance(fields := loads(text, "the line"), dict):
            return WholeLine(**_well_typed(fields))
    return None


def _well_typed(fields: Json) -> Json:
    # 5.0 is 5 to JavaScript and under a line_sig, so it must not be a way to hide a line.
    fields = fields | {name: int(n) for name, n in fields.items() if type(n) is float and n.is_integer()}
    return {
        name: value
        for name, value in fields.items()
        if name in _TYPES and (_TYPES[name] is Any or type(value) in _TYPES[name].__args__)
    }


def _rows(listed: object) -> Iterator[Line]:
    """Heads that a line merely copies: they carry no word of the witness."""
    for row in listed if isinstance(listed, list) else ():
        if isinstance(row, dict):
            named = {name: row.get(name) for name in ("log", "tree_size", "root", "created_at")}
            yield Line(**_well_typed(named | {"registry_sig": row.get("sig")}))
