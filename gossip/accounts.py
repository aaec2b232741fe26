"""Each witness's account of what it accepted and refused, read from the files that a user names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from gossip.sightings import Sightings, seq_of
from witness.core.encoding import printable
from witness.core.findings import Level
from witness.core.head import Head, LogId
from witness.core.jsontext import Json
from witness.evidence.file import Evidence
from witness.evidence.pins import Pins
from witness.f916.lines import COUNTERSIGNED, claimed_from, heads_in
from witness.system.files import read_lines, require_text
from witness.verify.evidence import check_published
from witness.verify.sources import downloaded, files_in, is_url, shown

_DAY_FILE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|latest")


class Accusation(NamedTuple):
    seq: int
    kind: str


class Account(Sightings):
    """One feed, or the day files of one folder."""

    def __init__(self, pins: Pins) -> None:
        super().__init__(pins)
        self.keys: set[str] = set()  # that its lines name, or the digests of those that name none
        self.accusations: dict[Head, Accusation] = {}  # signed whole, by a node that says it has evidence
        self._countersigned: set[Head] = set()
        self._proved_from: dict[Head, set[int]] = {}
        self._signed_until: dict[LogId, int] = {}  # the `seq` of its last countersignature

    def take(self, text: bytes | str | None) -> Json:
        line = super().take(text)
        if "checkpoints" in line and "witness_public_key" not in line:
            self.keys.add(_digest(line))
        if "registry_sig" not in line or not (head := self._open(next(heads_in(line)), line)):
            return line
        seq = seq_of(line)
        if line.get("status") == COUNTERSIGNED:
            self._countersigned.add(head)
            if (size := claimed_from(line)) is not None and size < head.size:
                self._proved_from.setdefault(head, set()).add(size)
            self._signed_until[head.log] = max(seq, self._signed_until.get(head.log, 0))
            key = line.get("witness_public_key")
            self.keys.add(key if isinstance(key, str) else _digest(line))
        elif line.get("level") == Level.DIVERGED and self.is_signed_whole(line):
            accusation = Accusation(seq, printable(line.get("kind"), 40))
            self.accusations[head] = max(accusation, self.accusations.get(head, accusation))
        return line

    def accepted(self, head: Head) -> bool:
        """At any time. A node that finds a fork goes on to refuse the heads that it signed that day."""
        return head in self._countersigned or (head in self.heads and head not in self.refused)

    def links(self, held: Sequence[Head]) -> list[tuple[Head, Head]]:
        """Pairs of these heads of one log, of which it says that the second extends the first."""
        by_size = {head.size: head for head in held}
        claims = ((size, head) for head in held for size in self._proved_from.get(head, ()))
        return [(by_size[size], head) for size, head in claims if size in by_size]

    def disputes(self, head: Head) -> bool:
        """Whether it still refuses the head for more than an outage, and has countersigned none that is larger."""
        last = self.furthest.get(head.log)
        return head in self.refusals and head in self.refused and (not last or last.head.size <= head.size)

    def is_halted(self, log: LogId) -> bool:
        """Whether it has accused the log, and countersigned none of it since."""
        since = self._signed_until.get(log, -1)
        return any(head.log == log and each.seq > since for head, each in self.accusations.items())


def _digest(line: Json) -> str:
    return sha256(ascii(line).encode()).hexdigest()


@dataclass(slots=True)
class Source:
    name: str
    accounts: list[Account] = field(default_factory=list)  # a folder may hold several witnesses
    evidence: list[Evidence] = field(default_factory=list)  # what it publishes, and our pins prove
    problem: str | None = None  # why some or all of it was not read


def read_sources(names: Sequence[str], pins: Pins) -> list[Source]:
    """Raises `Invalid` for a malformed URL, or a path that cannot be read."""
    sources = []
    for name in names:
        sources.append(source := Source(shown(name)))
        with downloaded([name] * is_url(name), pins.registries) as (folder, failed):
            source.problem = failed.get(1)
            if not failed:
                _read(folder if is_url(name) else Path(name), source, pins)
    return sources


def _read(place: Path, source: Source, pins: Pins) -> None:
    accounts: dict[Path, Account] = {}
    for path in files_in(place):
        account = accounts.setdefault(path.parent if _DAY_FILE.fullmatch(path.stem) else path, Account(pins))
        objects, first = account.objects, ""
        for _, text in read_lines(path):
            first = first or text or "?"
            account.take(text)
        if first and account.objects == objects:
            require_text(first, source.name if path == place else f"{path.name} of {source.name}")
            source.problem = f"{path.name} holds no lines of JSON"
    source.accounts = list(accounts.values())
    published = check_published([place], pins.registries.values())
    source.evidence, source.problem = published.proved, source.problem or next(iter(published.unread), None)
    if not any(account.objects for account in source.accounts):
        source.problem = "it holds no lines of JSON"
