"""The log lists of the witness network (witness-network.org/log-list-format)."""

from collections import deque
from dataclasses import dataclass, field
from typing import Self

from witness.c2sp.fields import read_decimal
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.core.encoding import quoted
from witness.core.errors import Invalid

HEADER = "logs/v0"
MAX_QPD = 2**31 - 1

_Lines = deque[tuple[int, str]]


@dataclass(frozen=True, slots=True)
class ListedLog:
    pin: LogPin
    qpd: int


@dataclass(slots=True)
class LogList:
    logs: list[ListedLog] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)  # why each other entry was left out

    @classmethod
    def parse(cls, text: str) -> Self:
        """A bad value costs only its entry. Lines out of order raise `Invalid`: a log is pinned for good."""
        numbered = enumerate((line.strip() for line in text.split("\n")), 1)
        lines = deque((number, line) for number, line in numbered if line and line[0] != "#")
        if not lines or lines.popleft()[1] != HEADER:
            raise Invalid(f"a log list begins with the line {HEADER}")
        found = cls()
        while lines:
            number, vkey = lines[0][0], _take(lines, "vkey")
            origin = _take(lines, "origin") if lines and lines[0][1].split()[0] == "origin" else None
            qpd, _ = _take(lines, "qpd"), _take(lines, "contact")
            try:
                found.logs.append(_entry(vkey, origin, qpd))
            except Invalid as error:
                found.unusable.append(f"line {number}: {error}")
        return found


def _take(lines: _Lines, name: str) -> str:
    if not lines:
        raise Invalid(f"the log list ends before its last entry's `{name}` line")
    number, line = lines.popleft()
    words = line.split(None, 1)
    if len(words) != 2 or words[0] != name:
        raise Invalid(f"line {number} of the log list must be `{name} ...`, not {quoted(line)}")
    return words[1]


def _entry(vkey: str, origin: str | None, qpd: str) -> ListedLog:
    key = VerifierKey.parse(vkey)
    if not (per_day := read_decimal(qpd, "qpd", MAX_QPD)):
        raise Invalid("qpd must be above 0")
    return ListedLog(LogPin(origin or key.name, key), per_day)
