"""Where each log and each witness stands. This is what commands print, and what alerts are made from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import NamedTuple

from witness.core.jsontext import Json
from witness.verify.report import Verdict, weakest


class State(StrEnum):
    CURRENT = "current"  # it has signed the newest head
    BEHIND = "behind"  # for no longer than the patience
    OVERDUE = "overdue"
    ABSENT = "absent"  # it has signed nothing of this log that counts
    UNREADABLE = "unreadable"
    BROKEN = "broken"  # its lines were edited, inserted or cut
    REFUSES = "refuses"


@dataclass(frozen=True, slots=True)
class WitnessStatus:
    name: str
    state: State
    size: int | None  # of the largest head that it signed
    lag_leaves: int | None  # behind the log's newest head
    lag_seconds: float | None  # since the first head that it has not reached
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class LogStatus:
    log: str
    verdict: Verdict
    size: int | None  # with `root`, the newest head that the quorum covers. None if it is `diverged`
    root: str | None  # in hex
    newest_size: int | None  # the largest that the log is known to have signed
    witnesses: tuple[WitnessStatus, ...]
    detail: str | None = None  # why it is not `witnessed`


@dataclass(frozen=True, slots=True)
class Status:
    at: str
    logs: tuple[LogStatus, ...]
    problems: tuple[str, ...] = ()  # what could not be read, linked or delivered
    evidence: tuple[Json, ...] = ()  # each piece is a file for `witness evidence verify`

    @property
    def verdict(self) -> Verdict:
        return weakest([each.verdict for each in self.logs] or [Verdict.WITNESS_UNUSABLE])

    @property
    def witnessed(self) -> bool:
        return self.verdict is Verdict.WITNESSED

    def json(self) -> Json:
        return {"verdict": self.verdict} | asdict(self)


class Kind(StrEnum):
    QUORUM_LOST = "quorum-lost"
    WITNESS_FAILING = "witness-failing"
    WITNESS_REFUSES = "witness-refuses"
    HEADS_UNLINKED = "heads-unlinked"
    SPLIT_VIEW = "split-view"
    CHAIN_BROKEN = "chain-broken"
    CANNOT_WRITE = "cannot-write"
    KEY_ROTATED = "witness-key-rotated"


class Trouble(NamedTuple):
    """Something that is worth an alert now."""

    kind: Kind
    log: str | None
    subject: str | None
    detail: str
    evidence: Sequence[Json] = ()


class Outcome(NamedTuple):
    status: Status
    troubles: list[Trouble]
    text: bytes | None  # of the file. None leaves it as it is
