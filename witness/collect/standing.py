"""How one witness stands on one log of a registry."""

from collections.abc import Sequence
from typing import NamedTuple

from witness.collect.following import Follower
from witness.collect.lag import behind_since, lag_of, seconds_since
from witness.collect.refusals import Refusal
from witness.collect.roster import Member
from witness.collect.state import Said
from witness.collect.status import State, WitnessStatus
from witness.system.clock import DAY, day_of, span


class Standing(NamedTuple):
    status: WitnessStatus
    failing: bool  # for longer than the patience, or in a way that no patience excuses


class Timing(NamedTuple):
    now: int
    started_at: int
    patience: float

    def is_long_ago(self, instant: int | None) -> bool:
        return instant is not None and seconds_since(instant, self.now) >= self.patience


def standing(
    member: Member,
    newest: Said | None,
    followers: Sequence[Follower],
    refusal: Refusal | None,
    born: dict[int, int],
    timing: Timing,
) -> Standing:
    """`followers` are of the sources that hold its lines, or should."""
    size = newest.size if newest else None
    since = None if size is None else behind_since(born, size)
    leaves, seconds = lag_of(born, size, timing.now)

    def found(state: State, detail: str | None, *, failing: bool) -> Standing:
        return Standing(WitnessStatus(member.name, state, size, leaves, seconds, detail), failing)

    sources = [each.source for each in followers]
    idle = bool(newest and day_of(newest.at) < day_of(timing.now - DAY))
    late = idle or timing.is_long_ago(since)
    hint = next(filter(None, (_hint(each, member) for each in followers)), None)
    if refusal:
        return found(State.REFUSES, str(refusal), failing=True)
    if sources and all(each.fault for each in sources):
        return found(State.BROKEN, sources[0].fault, failing=True)
    if sources and all(each.problem or each.fault for each in sources):
        down = max(each.failing_since or timing.now for each in sources)
        detail = f"{followers[0].reader.name}: {sources[0].problem or sources[0].fault}"
        return found(State.UNREADABLE, detail, failing=late or timing.is_long_ago(down))
    if not newest:
        return found(
            State.ABSENT, hint or "no line of its counts", failing=timing.is_long_ago(timing.started_at)
        )
    if late:
        why = f"its last line is of {day_of(newest.at)}" if idle else f"it is {span(seconds or 0)} behind"
        return found(State.OVERDUE, hint or why, failing=True)
    first = None if newest.continuous else "a first observation, which proves no continuity"
    return found(State.CURRENT if since is None else State.BEHIND, hint or first, failing=False)


def _hint(follower: Follower, member: Member) -> str | None:
    if (key := follower.source.place.last_key) and key not in follower.source.place.keys:
        return f"its source now has the key {key}, to which no signed rotation leads"
    return follower.source.rejected if key in member.keys else None
