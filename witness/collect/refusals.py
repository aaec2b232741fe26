"""Which of the witnesses' refusals still hold."""

from collections.abc import Iterable
from dataclasses import dataclass

from witness.collect.checking import Open, line_of
from witness.collect.roster import Member, Roster
from witness.collect.state import Said
from witness.core.encoding import printable
from witness.core.jsontext import load_object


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


def refusals(said: Iterable[Said], signed: Iterable[Said], roster: Roster, opened: Open) -> list[Refusal]:
    found, signed = [], list(signed)
    for each in (
        each for each in said if not each.signed and (not each.key or roster.holds(each.key, each.at))
    ):
        member = roster.member(each.key)
        own = [line for line in signed if member and line.key in member.keys and each.log in ("", line.log)]
        # A smaller head that follows a refusal is no change of mind.
        ends = any(
            line.follows(each)
            and not (line.key == each.key and each.seq and not line.seq)  # anybody can date such a line
            and not any(o.log == line.log and (o.size or 0) > (line.size or 0) for o in own)
            for line in own
        )
        # `witness.mjs` refuses a stale cache's old head. A node refuses only on evidence.
        stale = not each.seq and any((line.size or 0) > (each.size or 0) for line in own)
        standing = not ends and not stale and bool(opened(line_of(each).said))
        found.append(Refusal(each, member, not ends, standing))
    return found
