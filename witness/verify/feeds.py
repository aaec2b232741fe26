"""One pass over the witnesses' files, which keeps only what concerns the heads of a run."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

import msgspec

from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.f916.chain import Chain, is_signed
from witness.f916.lines import GAP
from witness.f916.witness_rotation import Rotation
from witness.system.files import MAX_LINE, read_lines, require_text
from witness.verify.collected import Collected, Excerpt
from witness.verify.forks import ForkFinder
from witness.verify.lines import Line, WholeLine, copied_heads, parse_line
from witness.verify.quorum import Moment, Tenures
from witness.verify.sources import files_in, rotations_near
from witness.verify.tracks import Track, Word, stands

MAX_DISTINCT = 10_000  # different lines about the heads of one run, and witnesses and logs in its files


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
    signed: dict[Voice, list[Word]] = field(default_factory=dict)  # each feed's newest, if it verifies
    standing: dict[Voice, list[Word]] = field(default_factory=dict)  # refusals that no line of the voice ends
    chained_from: dict[Voice, int] = field(default_factory=dict)  # the smallest size signed whole
    chains: dict[tuple[str, str | None], Chain] = field(default_factory=dict)  # by key and registry
    tenures: Tenures = field(default_factory=Tenures)  # of the pinned keys
    rotations: set[Rotation] = field(default_factory=set)
    collected: list[Collected] = field(default_factory=list)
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


class _Reader:
    """Each step for one line is taken 100,000 times for a year's feed, so lines are copied only if kept."""

    def __init__(self, wanted: Collection[tuple[str, int]], pinned: set[str], forks: ForkFinder) -> None:
        self.feeds = Feeds()
        self._wanted = wanted
        self._pinned = pinned
        self._forks = forks
        self._tracks: dict[Voice, Track] = {}  # of the feed that is being read
        self._read: dict[Voice, list[Track]] = {}  # of those before
        self._turn = 0
        self._feed = ""  # that is being read: a file, or the day files of one folder
        self._last_key: str | None = None  # in it. `witness.mjs` puts no key on a refusal

    def read(self, path: Path) -> None:
        name, first, used = str(path), "", False
        skipped: list[int] = []
        feed = str(path.parent) if fnmatch(path.name, "????-??-??.jsonl") else name
        if feed != self._feed:
            self._next_feed(feed)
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
                if line.witness_public_key and not self._last_key:
                    self._attribute(line.witness_public_key)
                self._last_key = line.witness_public_key or self._last_key
                used = self._take(line, text, self._last_key, name, number) or used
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
        for row in copied_heads(line.checkpoints):
            self._forks.notice_row(row.head)
            if (row.log, row.tree_size) in self._wanted:
                self._keep(row, False, name, number)
        for row in copied_heads([line.offered]):
            self._forks.notice_row(row.head)
        return True

    def _next_feed(self, feed: str = "") -> None:
        for voice, track in self._tracks.items():
            if voice in self._read or self._has_room(self._read):
                self._read.setdefault(voice, []).append(track)
        self._tracks, self._feed, self._last_key = {}, feed, None

    def settle(self) -> None:
        """Put together what each feed has said of each voice."""
        self._next_feed()
        feeds, opens = self.feeds, self._forks.pin.signed
        for voice, tracks in self._read.items():
            words = [(word, word.is_signed(), track) for track in tracks if (word := track.newest)]
            feeds.signed[voice] = own = [
                word for word, signed, track in words if signed and not track.collected
            ]
            ranked = sorted(words, key=lambda each: (each[1], each[0].size, each[0].turn), reverse=True)
            if lines := [word.line for word, _, _ in ranked]:
                feeds.newest[voice] = next((line for line in lines if opens(line.head)), lines[0]).said
            feeds.standing[voice] = [
                each for track in tracks for each in track.refusals if stands(each, track, own)
            ]

    def read_collected(self, collected: Collected) -> None:
        """Its lines are in order, and settle among themselves which of its refusals stand."""
        feeds, name = self.feeds, collected.name
        if collected.fault:
            feeds.unusable.append(f"{name} is a collected file that cannot be used: {collected.fault}")
            feeds.unread = True
            return
        feeds.rotations |= collected.rotations
        self._next_feed()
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
        for track in self._tracks.values():
            track.collected = True

    def _take_excerpt(
        self, excerpt: Excerpt, line: WholeLine, voice: Voice, name: str, *, counts: bool
    ) -> None:
        key, whole = line.witness_public_key, bool(line.line_sig)
        self._feed = f"feed {excerpt.feed} of {name}"
        if key and whole and (key in self._pinned or not self._pinned) and not is_signed(excerpt.text, key):
            fault = f"line {excerpt.number} of {name} was edited: its line_sig does not verify"
            self.feeds.edited.setdefault((key, line.registry), fault)
        if key and line.at and key in self._pinned:
            self._date(line, key, line.at, excerpt.text, self._feed)
        if line.log and line.tree_size is not None:
            self._forks.notice_row(line.head)
            self._follow(line, voice, line.tree_size, "", excerpt.text, name, excerpt.number)
            if counts:  # of any head, since the file's proofs may lead to it
                self._keep(line.said, whole, name, excerpt.number)

    def _attribute(self, key: str) -> None:
        """The refusals that a feed begins with are of the first key that it names."""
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
            track = self._tracks[voice] = Track()
        if line.line_sig and size < self.feeds.chained_from.get(voice, size + 1):
            self.feeds.chained_from[voice] = size
        self._turn += 1
        word = Word(
            line, size, (line.line_sig and line.seq) or 0, self._feed, day, self._turn, text, name, number
        )
        if line.countersigned:
            if not (last := track.newest) or size > last.size or (size == last.size and word.follows(last)):
                track.newest = word
        elif line.accuses and self._forks.pin.signed(line.head):
            while track.refusals and word.replaces(track.refusals[-1]):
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
