"""Finding the watched entries in a stretch.

Each name of an entry is turned into the few terms that would cover it, and those are looked up. So the cost
does not grow with the number of watched names. Only patterns are tried one by one. Whoever makes an entry
chooses its names, so no more of a name is taken apart than the `longest` term could cover.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from witness.config.watches import Field, Format, Watch
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.core.jsontext import Json
from witness.watch import citizens, entries, proofs
from witness.watch.stretch import Stretch

MATCH = "match"
UNPARSABLE = "unparsable-entry"

_ROWS = (Format.EVENTS, Format.LEDGER)


class Hit(NamedTuple):
    watch: Watch
    what: str


class Found(NamedTuple):
    kind: str
    at: int  # the entry's index
    topic: str
    detail: str
    proof: Json


class Sifted(NamedTuple):
    found: list[Found]
    unparsable: int  # how many of the last entries, in a row


def _over_domain(name: str, longest: int) -> Iterator[str]:
    """A name with a NUL in it ends there for some clients."""
    for part in name.split("\0"):
        rest = part.strip(". ")[-longest - 1 :]
        while rest:
            yield rest
            rest = rest.partition(".")[2]


def _prefixes(name: str, longest: int) -> Iterator[str]:
    yield (name := name[: longest + 1])
    while name := name[: max(name.rfind("/"), name.rfind("@"), 0)]:
        yield name


def _over_identity(name: str, longest: int) -> Iterable[str]:
    return _prefixes(name, longest) if "://" in name else (name, "@" + name.rpartition("@")[2])


_COVERING: dict[Field, Callable[[str, int], Iterable[str]]] = {
    Field.DOMAIN: _over_domain,
    Field.MODULE: _prefixes,
    Field.IDENTITY: _over_identity,
    Field.KEY_HASH: lambda name, _: (name,),
}


def _spellings(field: Field, term: str) -> Iterator[str]:
    yield term
    if field is Field.DOMAIN:  # the wildcard that is valid for it
        yield "*." + term.partition(".")[2]
    elif field is Field.KEY_HASH:  # an Ed25519 key in hex looks just like its hash
        yield sha256(bytes.fromhex(term)).hexdigest()


class Matcher:
    def __init__(self, format: Format, watches: Sequence[Watch], handles: Mapping[int, str]) -> None:
        """`handles`, by citizen number, may grow later."""
        self._format = format
        self._handles = handles
        self._terms: dict[Field, dict[str, list[tuple[Watch, str]]]] = {}
        self._expected = {watch.name: citizens.thumbprints(watch.keys) for watch in watches if watch.keys}
        for watch in watches:
            known = self._terms.setdefault(watch.field, {})
            for term in watch.terms:
                for spelling in _spellings(watch.field, term):
                    known.setdefault(spelling, []).append((watch, term))
        self._patterns = [
            (_bytes(term), watching) for term, watching in self._terms.pop(Field.PATTERN, {}).items()
        ]
        self._longest = max((len(term) for known in self._terms.values() for term in known), default=0)

    def sift(self, stretch: Stretch, start: int, end: int) -> Sifted:
        """Of those entries of the stretch that lie from `start` up to `end`."""
        found, unparsable = [], 0
        for index in range(max(start, stretch.start), min(end, stretch.end)):
            entry = stretch.entries[index - stretch.start]
            hits = self._by_pattern(entry) if self._patterns else []
            problem = None
            try:
                hits[:0] = self._by_name(entry) if self._terms else ()
            except Invalid as error:
                problem = str(error)
            unparsable = unparsable + 1 if problem else 0
            if (hits := [hit for hit in hits if index >= hit.watch.first_index]) or problem:
                found.append(self._report(stretch, index, hits, problem))
        return Sifted(found, unparsable)

    def _by_name(self, entry: bytes) -> list[Hit]:
        if self._format in _ROWS:
            row = json.loads(entry)
            if type(number := row["citizen_id"]) is not int:
                raise Invalid("it names no citizen")
            return [
                Hit(watch, f"citizen {handle}: {news}")
                for watch, handle in self._terms[Field.CITIZEN].get(self._handles.get(number, ""), ())
                if (news := citizens.news(row, self._expected.get(watch.name, ())))
            ]
        said = entries.read(self._format, entry)
        return [
            Hit(watch, f"{field} {term}")
            for field, known in self._terms.items()
            for name in said.names[field]
            for covering in _COVERING[field](name.lower(), self._longest)
            if covering in known
            for watch, term in known[covering]
        ]

    def _by_pattern(self, entry: bytes) -> list[Hit]:
        text = self._searched(entry)
        return [
            Hit(watch, f"pattern {printable(term, 80)}")
            for pattern, watching in self._patterns
            if pattern in text
            for watch, term in watching
        ]

    def _searched(self, entry: bytes) -> bytes:
        """With what the entry holds in an encoding, since nobody would type that."""
        if self._format in _ROWS:
            return _bytes("\n".join(str(v) for name, v in json.loads(entry).items() if name != "prev_hash"))
        if self._format is Format.SIGSUM:
            return entry.hex().encode()
        if self._format is Format.REKOR:
            with suppress(Invalid):
                said = entries.read(self._format, entry)
                return entry + _bytes("\n".join(["", said.summary(), *said.names[Field.IDENTITY]]))
        return entry

    def _report(self, stretch: Stretch, index: int, hits: list[Hit], problem: str | None) -> Found:
        entry, proof = stretch.entries[index - stretch.start], proofs.make(stretch, index, self._format)
        said = proofs.describe(self._format, entry)
        if not hits:
            detail = f"entry {index:,} cannot be parsed, so it may be a match: {problem}"
            return Found(UNPARSABLE, index, "entries that cannot be parsed", printable(detail, 600), proof)
        topics = list(dict.fromkeys(f"{hit.what} (watch {hit.watch.name})" for hit in hits))
        topic = "; ".join(topics[:3]) + (f" and {len(topics) - 3:,} more" if len(topics) > 3 else "")
        return Found(MATCH, index, topic, printable(f"entry {index:,} is {said}", 600), proof)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
