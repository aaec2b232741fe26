"""An explanation as JSON, with its words. The command, the alert and the page only repeat it."""

from collections import Counter
from itertools import takewhile
from typing import Protocol

from witness.core.encoding import printable
from witness.core.jsontext import Json
from witness.core.wording import counted
from witness.explain.changes import Change, Entry, Kind, Stretch, changes
from witness.explain.fork import Fork
from witness.explain.side import Side
from witness.incidents import shapes
from witness.incidents.wording import some

BRIEF = 20  # changes, and entries of a branch, in an alert and on the page


class Format(Protocol):
    """How a log's entries are hashed and read."""

    most: int  # entries of one branch that are compared and kept
    unproved: str

    def leaf_of(self, entry: bytes) -> bytes: ...

    def describe(self, index: int, leaf: bytes, entry: bytes | None) -> Entry | None: ...


def account(fork: Fork, format: Format) -> Json:
    """Changes lead from the first branch to the second. The first is ours, or else that of the smaller head."""
    sides = fork.sides[::-1] if fork.ours == 1 else fork.sides
    names = ("branch A", "branch B") if fork.ours is None else ("our branch", "the other branch")
    read = [_entries(fork, side, format) for side in sides]
    stretches = [_stretch(fork, side, entries) for side, entries in zip(sides, read, strict=True)]
    compared = all(stretch.entries for stretch in stretches)
    complete = compared and all(stretch.whole for stretch in stretches)
    found = changes(*stretches) if compared else []
    branches = [
        shapes.Branch(
            name=name,
            ours=fork.ours is not None and side is sides[0],
            tree_size=side.head.size,
            root=side.head.root.hex(),
            entry_count=len(entries),
            entries=[*map(_entry, entries)],
        )
        for name, side, entries in zip(names, sides, read, strict=True)
    ]
    counts = Counter(change.kind for change in found)
    return shapes.Explanation(
        common=fork.common,
        common_at_least=fork.low,
        common_at_most=fork.high,
        compared=compared,
        complete=complete,
        summary=f"{_parting(fork)} {_difference(found, names, complete) if compared else _unread(branches)}",
        counts=shapes.ChangeCounts(**{kind.value: counts[kind] for kind in Kind}) if compared else None,
        changes=[
            shapes.Change(kind.value, _entry(before) if before else None, _entry(after) if after else None)
            for kind, before, after in found
        ],
        branches=branches,
        proved=_proved(fork, listed=any(read)),
        not_proved=_not_proved(format, sides[1], compared=compared, listed=any(read)),
    ).json()


def brief(whole: Json) -> Json:
    """Bounded, and without the entries' bytes."""

    def short(entry: Json | None) -> Json | None:
        return entry and {name: entry[name] for name in ("index", "leaf_hash", "who", "text")}

    listed = 0 if whole["compared"] else BRIEF
    return whole | {
        "changes": [
            change | {"before": short(change["before"]), "after": short(change["after"])}
            for change in whole["changes"][:BRIEF]
        ],
        "branches": [
            each | {"entries": [*map(short, each["entries"][:listed])]} for each in whole["branches"]
        ],
    }


def _entries(fork: Fork, side: Side, format: Format) -> list[Entry]:
    leaves = ((index, side.nodes.get((0, index))) for index in fork.window(side, format.most))
    found = (format.describe(index, leaf, side.entries.get(index)) for index, leaf in leaves if leaf)
    return [entry for entry in found if entry]


def _stretch(fork: Fork, side: Side, entries: list[Entry]) -> Stretch:
    if fork.common is None:
        return Stretch([], whole=False)
    unbroken = [
        entry for _, entry in takewhile(lambda at: at[0] == at[1].index, enumerate(entries, fork.common))
    ]
    return Stretch(unbroken, fork.common + len(unbroken) == side.head.size)


def _entry(entry: Entry) -> Json:
    who = entry.who and printable(entry.who, 100)
    return shapes.Entry(entry.index, entry.leaf.hex(), who, printable(entry.text)).json() | entry.whole


def _count(number: int) -> str:
    return counted(number, "entry", "entries")


def _parting(fork: Fork) -> str:
    if fork.common is None:
        return f"Where the branches part is not known: it can be any leaf from {fork.low:,} to {fork.high:,}."
    if fork.common == 0:
        return "The branches share no entry: they part at leaf 0."
    return f"The branches share {_count(fork.common)}, and part at leaf {fork.common:,}."


def _difference(found: list[Change], names: tuple[str, str], complete: bool) -> str:
    parts = []
    for kind in Kind:
        if entries := [entry for each in found if each.kind is kind and (entry := each.before or each.after)]:
            owners = [who for who, _ in Counter(entry.who for entry in entries if entry.who).most_common()]
            whose = f" of {some(owners)}" if owners else ""
            parts.append(f"{kind} {_count(len(entries))}{whose}")
    said = (
        f"Against {names[0]}, {names[1]} has {'; '.join(parts)}." if parts else "No entry could be matched."
    )
    return said if complete else f"{said} Not all of their entries could be read, so there may be more."


def _unread(branches: list[shapes.Branch]) -> str:
    unread = [branch.name for branch in branches if not branch.entry_count]
    if len(unread) == 1:
        return f"The entries of {unread[0]} could not be read, so the two are not compared."
    return "Their entries could not be read where they part, so they are not compared."


def _proved(fork: Fork, *, listed: bool) -> list[str]:
    said = [
        "That the log's key signed both branches, and that no one history holds both. The evidence shows it."
    ]
    what = "Where they part" if fork.common is not None else "The range in which they part"
    what += ", and that each entry that was read stands at its leaf of its branch" * listed
    said.append(f"{what}. This node checked that by hashes against heads that the log signed.")
    if fork.by_our_heads:
        said.append(
            "For our branch, that also rests on this node's earlier proofs that its heads are of one history."
        )
    return said


def _not_proved(format: Format, second: Side, *, compared: bool, listed: bool) -> list[str]:
    said = ["Which branch is the true one, which came first, or why there are two."]
    if compared:
        said.append(
            '"Dropped", "changed" and "reordered" are this node\'s reading of the two lists. '
            f"A dropped entry may come again after size {second.head.size:,}."
        )
    return [*said, format.unproved] if listed and format.unproved else said
