"""Which of the witnesses' refusals still hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from witness.collect.checking import Open, line_of
from witness.collect.roster import Member, Roster
from witness.collect.state import Said
from witness.core.encoding import printable
from witness.core.jsontext import load_object
from witness.system.clock import iso
from witness.verify.tracks import Word, is_ended


@dataclass(frozen=True, slots=True)
class Refusal:
    said: Said
    member: Member | None  # None while its feed has named no key
    open: bool  # its witness has countersigned nothing of that log since
    standing: bool  # and it is of a head that the registry signed, for which a verifier says `diverged`

    def __str__(self) -> str:
        line, fields = line_of(self.said), load_object(self.said.text, "a kept line")
        what = f"size {self.said.size}" if self.said.size is not None else "what it is shown"
        detail = f": {fields['detail']}" if fields.get("detail") else ""
        return printable(f"it refuses {what} ({line.status}){detail}", 400)


def has_ended(refusal: Said, signed: Iterable[Said]) -> bool:
    """As a verifier judges it."""
    return is_ended(_word(refusal), [*map(_word, signed)])


def _word(said: Said) -> Word:
    return Word(line_of(said), said.size or 0, said.seq, said.source, iso(said.at), said.number, said.text)


def refusals(said: Iterable[Said], signed: Iterable[Said], roster: Roster, opened: Open) -> list[Refusal]:
    found, signed = [], list(signed)
    for each in (
        each for each in said if not each.signed and (not each.key or roster.holds(each.key, each.at))
    ):
        member = roster.member(each.key)
        own = [line for line in signed if member and line.key in member.keys and each.log in ("", line.log)]
        standing = bool(opened(line_of(each).said)) and not has_ended(each, own)
        has_gone_on = any(
            line.follows(each)
            and not (line.key == each.key and each.seq and not line.seq)  # anybody can date such a line
            and not any(o.log == line.log and (o.size or 0) > (line.size or 0) for o in own)
            for line in own
        )
        found.append(Refusal(each, member, standing or not has_gone_on, standing))
    return found
