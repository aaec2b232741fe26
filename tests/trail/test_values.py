"""What tools really return is recorded, and comes back in a rerun."""

import json
import math
import sys
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path, PurePosixPath, PureWindowsPath
from subprocess import CalledProcessError
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest

from tests.trail.parties import record_input
from witness.trail import RecordedError, RerunStopped, ToolCall, ToolResult, Trail, WitnessError, restore


class Level(IntEnum):
    HIGH = 1


class Side(Enum):
    PORT = "port"


@dataclass(frozen=True, slots=True)
class Tide:
    at: datetime
    heights: tuple = (Decimal("6.10"), 5)
    by_hour: dict = field(default_factory=lambda: {6: Level.HIGH})


class Refused(Exception):
    def __init__(self, *, status):
        super().__init__(f"status {status}")
        self.status, self.connection = status, object()


TIDE = Tide(datetime(2027, 1, 1, tzinfo=UTC))


def rerun_of(path, value, **options):
    trail, call = Trail.create(path), ToolCall("t", {"value": value})
    trail.record(ToolResult(value), actor="a", parents=[trail.record(call, actor="a")])
    return trail.rerun(**options).tool(call, actor="a").output


@pytest.mark.parametrize(
    "value",
    [
        TIDE.at,
        TIDE.at.replace(tzinfo=None, microsecond=5),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
        [date(2027, 1, 1), time(6, 12), timedelta(days=-1, microseconds=1)],
        [b"\xff\0", bytearray(b"a"), b""],
        [Decimal("1.10"), Decimal("NaN"), Decimal("-Infinity")],
        uuid4(),
        [Path("a/\udcff"), PurePosixPath("/b"), PureWindowsPath("C:/c")],
        [math.nan, math.inf, -math.inf, -0.0],
        {date(2027, 1, 1): {3}, (1, 2): frozenset("a")},
        {1: "number", "1": "text"},
        {math.nan: 1},
        {"$python": "bytes", "value": "AAAA"},
        [TIDE, Side.PORT],
        [ValueError("no", 1), KeyError("k"), UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")],
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_comes_back_as_it_was(path, value):
    assert repr(rerun_of(path, value, types=[Tide, Level, Side])) == repr(value)


def test_a_dataclass_that_was_not_brought_equals_the_original_and_can_be_passed_on(path):
    trail = Trail.create(path)
    for call in (ToolCall("tides"), ToolCall("book", {"tide": TIDE})):
        trail.record(ToolResult(TIDE), actor="a", parents=[trail.record(call, actor="a")])
    rerun = trail.rerun()
    tide = rerun.tool(ToolCall("tides"), actor="a").output
    assert (tide == TIDE, TIDE == tide, tide == Tide(TIDE.at, ())) == (True, True, False)  # noqa: SIM300
    assert (tide.at, tide.heights, tide.by_hour[6].name) == (TIDE.at, TIDE.heights, "HIGH")
    rerun.tool(ToolCall("book", {"tide": tide}), actor="a")
    rerun.finish()


def test_an_exception_keeps_its_class_message_and_attributes(tmp_path):
    errors = [FileNotFoundError(2, "gone", "a.txt"), Refused(status=503), CalledProcessError(3, ["ls"])]
    back = rerun_of(tmp_path / "brought", errors, types=[Refused, CalledProcessError])
    assert [(type(error), str(error)) for error in back] == [(type(error), str(error)) for error in errors]
    assert (back[0].filename, back[1].status, back[2].returncode) == ("a.txt", 503, 3)
    with pytest.raises(RecordedError, match="status 503") as raised:
        raise rerun_of(tmp_path / "not", errors[1])
    assert raised.value.status == 503


def test_a_rerun_stops_at_a_value_of_another_type(path):
    trail = Trail.create(path)
    trail.record(ToolCall("pay", {"amount": Decimal("1.5")}), actor="a")
    with pytest.raises(RerunStopped, match="arguments differs"):
        trail.rerun().tool(ToolCall("pay", {"amount": "1.5"}), actor="a")


@pytest.mark.parametrize("tag", ["dataclass", "exception", "enum"])
@pytest.mark.parametrize("name", ["planted.Thing", "builtins.exec", "builtins.SystemExit"])
def test_nothing_that_a_trail_names_is_imported_or_run(path, tmp_path, monkeypatch, tag, name):
    code = f"open({str(tmp_path / 'ran')!r}, 'w').close()"
    (tmp_path / "planted.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    output = {"$python": tag, "class": name, "args": [code], "fields": {}, "name": "A", "value": code}
    trail = Trail.create(path)
    trail.record(ToolCall("t"), actor="a")
    record_input(path, [{"kind": "tool_result", "actor": "a", "parents": [0], "payload": {"output": output}}])
    assert repr(trail.rerun().tool(ToolCall("t"), actor="a").output).startswith(f"<recorded {name}")
    assert "planted" not in sys.modules and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "stored",
    [
        {"$python": "uuid", "value": "x"},
        {"$python": "decimal", "value": "x"},
        {"$python": "set", "items": [[]]},
        {"$python": "timedelta", "microseconds": 10**30},
        {"$python": []},
    ],
)
def test_what_only_looks_like_a_value_stays_json(stored):
    assert restore(stored) == stored


def test_what_cannot_come_back_is_refused_by_name(path):
    (cycle := []).append(cycle)
    trail = Trail.create(path)
    for value, words in ((object(), "builtins.object"), (cycle, "holds itself")):
        with pytest.raises(WitnessError, match=words):
            trail.record(ToolResult(value), actor="a")


def test_an_exception_that_cannot_be_printed_is_recorded(path):
    class Odd(Exception):
        def __repr__(self):
            return self.missing

        __str__ = __repr__

    class Handle:
        __repr__ = Odd.__repr__

    assert rerun_of(path, Odd("why", Handle())).args[0] == "why"


def test_subclasses_and_keys_are_recorded_as_json_writes_them(path):
    class Name(str):
        __slots__ = ()

    value = {Name("a"): [Name("b"), Level.HIGH, "\ud83d\ude00"], 1e16: 0, None: 0, True: 0, Level.HIGH + 1: 0}
    assert repr(rerun_of(path, value)) == repr(json.loads(json.dumps(value)))
