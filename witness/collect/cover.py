"""From the witnesses' lines on one log to the newest head that the quorum covers. There is no I/O here.

Witnesses are counted by the verifier's own `Quorum`, over the very lines that the file will hold.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from witness.collect.checking import in_order, line_of
from witness.collect.history import Link, links_among
from witness.collect.roster import Member, Roster
from witness.collect.state import Said
from witness.core.head import Head
from witness.verify.quorum import Moment, Quorum, Tenures


@dataclass(frozen=True, slots=True)
class Cover:
    head: Head | None
    lines: set[Said]  # that show it, with each witness's newest
    links: list[Link]
    quorum: Quorum
    newest: dict[Member, Said]  # the largest head of each


def newest_of(said: Iterable[Said]) -> Said | None:
    return max(reversed(in_order(said)), key=lambda each: each.size or 0, default=None)


def cover(
    signed: Mapping[Said, Head], roster: Roster, paths_from: Callable[[Head], dict[Head, list[Link]]]
) -> Cover:
    """`signed` holds the countersignatures that count."""
    own = {member: [each for each in signed if each.key in member.keys] for member in roster.members}
    newest = {member: last for member, lines in own.items() if (last := newest_of(lines))}
    lines = {*newest.values(), *(in_order(each)[-1] for each in own.values() if each)}
    quorum, keys = _quorum(lines, roster), {each.key for each in lines}
    if quorum.count(keys) < len(newest):
        # Just after midnight, one's lines all come after another's, as in a rotation. Older ones tell them apart.
        lines |= {in_order(each for each in signed if each.key == key)[0] for key in keys}
        quorum = _quorum(lines, roster)

    for head in sorted(set(signed.values()), key=lambda each: (each.size, each.root), reverse=True):
        paths = paths_from(head)
        covering = [
            min(reversed(in_order(found)), key=lambda each: each.size or 0)
            for said in own.values()
            if (found := [each for each in said if each.continuous and signed[each] in paths])
        ]
        if quorum.is_met({each.key for each in covering}):
            lines.update(covering)
            return Cover(
                head, lines, links_among({signed[each] for each in lines}, paths_from), quorum, newest
            )
    return Cover(None, lines, links_among({signed[each] for each in lines}, paths_from), quorum, newest)


def _quorum(lines: Iterable[Said], roster: Roster) -> Quorum:
    tenures = Tenures()
    for said in in_order(lines):
        if (line := line_of(said)).at and said.seq:
            tenures.signed(said.key, Moment(line.at, said.seq, line.registry or ""), said.text)
        elif line.at:
            tenures.claimed(said.key, line.at, said.source)
    return roster.quorum(tenures)
