"""The log lists of the witness network (witness-network.org/log-list-format)."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Self

from msgspec import Struct

from witness.c2sp.fields import read_decimal
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.core.encoding import quoted
from witness.core.errors import Invalid

HEADER = "logs/v0"
MAX_QPD = 2**31 - 1

_LINE = re.compile(r"^[^\S\n]*+([^\s#].*)", re.MULTILINE)  # neither blank nor a comment

_Line = re.Match[str]
_Entry = tuple[_Line, str, str | None, str]  # its first line, and its vkey, origin and qpd


class ListedLog(Struct, frozen=True):
    pin: LogPin
    qpd: int


class LogList(Struct):
    logs: list[ListedLog] = []
    unusable: list[str] = []  # why each other entry was left out

    @classmethod
    def parts(cls, text: str, size: int) -> Iterator[Self]:
        """So many entries at a time, since a long list takes ten times its size once it is parsed.

        A bad value costs only its entry. Lines out of order raise `Invalid` before the first part: a log is
        pinned for good.
        """
        for _ in _entries(text):
            pass
        entries, number, counted = _entries(text), 1, 0
        while part := [*islice(entries, size)]:
            found = cls()
            for line, vkey, origin, qpd in part:
                try:
                    found.logs.append(_entry(vkey, origin, qpd))
                except Invalid as error:
                    number, counted = number + text.count("\n", counted, line.start()), line.start()
                    found.unusable.append(f"line {number}: {error}")
            yield found


def _entries(text: str) -> Iterator[_Entry]:
    lines = _LINE.finditer(text)
    if not (header := next(lines, None)) or header[1].rstrip() != HEADER:
        raise Invalid(f"a log list begins with the line {HEADER}")
    for first in lines:
        vkey, origin, line = _value(first, "vkey"), None, next(lines, None)
        if line and line[1].split(None, 1)[0] == "origin":
            origin, line = _value(line, "origin"), next(lines, None)
        qpd, _ = _value(line, "qpd"), _value(next(lines, None), "contact")
        yield first, vkey, origin, qpd


def _value(line: _Line | None, name: str) -> str:
    if not line:
        raise Invalid(f"the log list ends before its last entry's `{name}` line")
    words = line[1].split(None, 1)
    if len(words) != 2 or words[0] != name:
        number = line.string.count("\n", 0, line.start()) + 1
        raise Invalid(f"line {number} of the log list must be `{name} ...`, not {quoted(line[1].rstrip())}")
    return words[1].rstrip()


def _entry(vkey: str, origin: str | None, qpd: str) -> ListedLog:
    key = VerifierKey.parse(vkey)
    if not (per_day := read_decimal(qpd, "qpd", MAX_QPD)):
        raise Invalid("qpd must be above 0")
    return ListedLog(LogPin(origin or key.name, key), per_day)
