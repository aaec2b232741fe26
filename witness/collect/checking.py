"""Checking every line of one reading of a source. It says what to keep, and keeps nothing itself."""

from collections.abc import Callable, Iterable
from functools import cmp_to_key, lru_cache

import msgspec

from gossip.sightings import seq_of, time_of
from witness.collect.history import History
from witness.collect.roster import Roster
from witness.collect.state import Place, Said, Source
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json, canonical, dumps, load_object
from witness.f916.chain import Chain
from witness.f916.lines import GAP, heads_in, line_signed_by
from witness.verify.lines import Line, WholeLine, as_origin, parse_line

WINDOW = 32  # the countersignatures that are kept of one log under one key, and as many refusals

_MAX_KEPT = 8 << 10  # of one line, so that no witness can spoil the file for the others
_MAX_FIELD = 300
_MAX_CHAINS = 200
_MAX_WAITING = 20_000

Open = Callable[[Line], Head | None]  # the head in a line, if the registry signed it


class Checker:
    def __init__(
        self, id: str, source: Source, roster: Roster, history: History, origin: str | None, now: int
    ) -> None:
        """With an `origin`, only lines that name it count. `history` is shown all that may be a head."""
        self._id, self._roster, self._history, self._origin, self._now = id, roster, history, origin, now
        self.origins = set(source.origins)
        self.number = source.lines
        self.last_key = source.place.last_key
        self.first_key = ""
        self.rejected = source.rejected
        self._said: list[tuple[str, Said]] = []  # each with the registry that it names
        self._edited: dict[str, str] = {}  # by registry
        self._tips: dict[str, tuple[int, str]] = {}
        self._chains: dict[str, Chain] = {}
        self._begin(source.place.tips.values())

    def begin_chains(self) -> None:
        """After a selection: the lines to come must follow its last."""
        self._begin([text for _, text in self._tips.values()])

    def _begin(self, tips: Iterable[str]) -> None:
        for text in tips:
            self._link(load_object(text, "a kept line"), text, chained=True)

    def take(self, text: str, *, chained: bool = True) -> Json:
        """Gives the line's fields. Without `chained`, it is one of a selection, and has no neighbours."""
        if not (line := parse_line(text)) or line.collected:
            return {}
        try:
            fields = load_object(text, "a line")
        except Invalid:
            return {}
        self.number += 1
        for row in heads_in(fields):
            self._history.notice(row)
        key, registry = line.witness_public_key or "", as_origin(line.registry or "")
        if self._origin and registry not in ("", self._origin):
            return fields
        if (head := self._history.opened(line.said)) and registry and len(self.origins) < _MAX_CHAINS:
            self.origins.add(registry)
        self.last_key, self.first_key = key[:64] or self.last_key, self.first_key or key[:64]
        if self.last_key and self.last_key not in self._roster.keys:
            return fields
        whole = bool(key and line.line_sig)
        if whole and not line_signed_by(fields, self._roster.keys[key]):
            self._edited.setdefault(
                registry, f"the line seq={line.seq} was edited: its line_sig does not verify"
            )
            whole = False
        elif whole:
            self._link(fields, text, chained=chained)
        if line.accuses or (line.countersigned and self._counts(line, head, whole)):
            # A witness must not make us keep something for every name that it can think of.
            log = line.log if line.log and (head or line.log in self._history.newest) else ""
            self._keep(line, fields, registry, log, whole)
        return fields

    def _counts(self, line: WholeLine, head: Head | None, whole: bool) -> bool:
        key = line.witness_public_key or ""
        if not head:
            if as_origin(line.registry or "") in self.origins:
                self.rejected = "it countersigns a head that the pinned registry key did not sign"
            return False
        if not _signature_holds(line.said):
            self.rejected = f"its countersignature on {line.log} size={line.tree_size} does not verify"
        elif not whole and _chain_name(key, line.registry) in self._tips:
            self.rejected = "a line has no line_sig, and this witness signs its lines whole"
        else:
            self.rejected = None
        return not self.rejected

    def _link(self, fields: Json, text: str, *, chained: bool) -> None:
        key, seq = fields["witness_public_key"], seq_of(fields)
        name = _chain_name(key, fields.get("registry"))
        if key not in self._roster.keys or (name not in self._tips and len(self._tips) >= _MAX_CHAINS):
            return
        self._tips[name] = max(self._tips.get(name, (0, "")), (seq, text))
        if chained:
            chain = self._chains.setdefault(name, Chain(self._roster.keys[key]))
            prev = prev if isinstance(prev := fields.get("prev"), str) else None
            chain.add(seq or None, prev, str(fields.get("at")), text, ("what it serves", self.number))
            if fields.get("status") == GAP:
                chain.add_note(text)

    def _keep(self, line: WholeLine, fields: Json, registry: str, log: str, whole: bool) -> None:
        text = canonical(fields) if whole else b""
        if not 0 < len(text) <= _MAX_KEPT:
            if whole and line.countersigned:
                self.rejected = f"a line is longer than the limit of {_MAX_KEPT:,} bytes"
                return
            text = dumps(plain(line, fields.get("detail")))
        said = Said(
            text.decode(),
            self._id,
            self.last_key,
            log,
            line.tree_size,
            min(time_of(fields) or self._now, self._now),
            seq_of(fields) if whole else 0,
            self.number,
            line.countersigned,
            line.continuous,
        )
        self._said.append((registry, said))
        if len(self._said) > 2 * _MAX_WAITING:
            kept = set(windowed(said for _, said in self._said)[-_MAX_WAITING:])
            self._said = [each for each in self._said if each[1] in kept]

    def _is_ours(self, registry: str) -> bool:
        """A source may serve several registries. Ours is the one whose lines carry its signature."""
        return registry in ("", self._origin) or registry in self.origins

    def said(self) -> list[Said]:
        return [said for registry, said in self._said if self._is_ours(registry)]

    def fault(self) -> str | None:
        """The first sign that lines were edited, inserted or cut. Ask only once, at the end."""
        faults = dict(self._edited)
        for name, chain in self._chains.items():
            chain.finish()
            if chain.fault:
                faults.setdefault(name.partition(" ")[2], chain.fault)
        return next((fault for registry, fault in faults.items() if self._is_ours(registry)), None)

    def moved(self, place: Place) -> Place:
        tips = {name: text for name, (_, text) in self._tips.items()}
        return msgspec.structs.replace(place, tips=tips, last_key=self.last_key)


def plain(line: WholeLine, detail: object = None) -> Json:
    """The fields that `witness.mjs` writes."""
    fields = {"at": line.at, **msgspec.structs.asdict(line.said), "detail": detail and str(detail)}
    return {k: v[:_MAX_FIELD] if isinstance(v, str) else v for k, v in fields.items() if v is not None}


def in_order(said: Iterable[Said]) -> list[Said]:
    """Of one witness and log, the oldest first."""
    return sorted(said, key=cmp_to_key(_compare))


def _compare(one: Said, other: Said) -> int:
    return one.follows(other) - other.follows(one)


def windowed(said: Iterable[Said]) -> list[Said]:
    """The recent and the largest of each log under each key, and of a day's repeats the last."""
    groups: dict[tuple[str, str, str, bool], list[Said]] = {}
    for each in said:
        groups.setdefault((each.source, each.key, each.log, each.signed), []).append(each)
    kept: list[Said] = []
    for group in groups.values():
        last: dict[object, Said] = {}
        for each in in_order(group):
            line = line_of(each)
            repeat = each.size, line.root, each.continuous, each.signed and (line.at or "")[:10]
            last.pop(repeat, None)
            last[repeat] = each
        lines = list(last.values())
        kept += dict.fromkeys([max(reversed(lines), key=lambda each: each.size or 0), *lines[-WINDOW:]])
    return kept


def line_of(said: Said) -> WholeLine:
    return _parsed(said.text)


@lru_cache(maxsize=1 << 14)
def _parsed(text: str) -> WholeLine:
    return parse_line(text) or WholeLine()


_signature_holds = lru_cache(256)(Line.signature_holds)  # half of a real feed repeats one idle head


def _chain_name(key: str, registry: object) -> str:
    return f"{key} {as_origin(str(registry or ''))}"
