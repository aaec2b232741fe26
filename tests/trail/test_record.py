import json
import resource
import signal
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import pytest

from tests.support.command import WITNESS, witness
from tests.trail.parties import (
    contents,
    edit_payloads,
    edit_settings,
    lines_of,
    put_lines,
    record_input,
    verdict,
)
from witness.trail import Entry, Input, Payload, ToolCall, Trail, WitnessError
from witness.trail.event import MAX_PAYLOAD

GOOD = {"kind": "input", "actor": "agent", "parents": [], "payload": {"text": "héllo"}}
LINE = json.dumps(GOOD, ensure_ascii=False) + "\n"


@pytest.fixture
def empty(path):
    return Trail.create(path)


def recorder(path, **options):
    command = [*WITNESS, "trail", "record", path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **options)


def test_init_prints_an_entry_that_is_toml_and_never_overwrites(path):
    made = witness("trail", "init", path, "--origin", 'example.com/"é"', "--max-silence", "10m")
    assert tomllib.loads(made.out) == {"log": [{"vkey": Trail(path).vkey, "max_silence": "10m"}]}
    assert witness("trail", "entry", path, "--max-silence", "10m").out == made.out
    before = contents(path)
    assert witness("trail", "init", path).code == 2
    assert contents(path) == before


def test_events_keep_their_fields_and_are_acknowledged_by_number(empty, path):
    result = record_input(path, [GOOD, GOOD | {"parents": [0.0]}, GOOD | {"parents": [-1, -2]}])
    assert (result.code, result.out) == (0, "0\n1\n2\n")
    events = list(empty.events())
    assert [event.parents for event in events] == [(), (0,), (1, 0)]
    assert (events[2].kind, events[2].actor, events[2].payload) == ("input", "agent", GOOD["payload"])
    assert events[2].prev == events[1].hash.hex()


@pytest.mark.parametrize(
    "data",
    [
        (LINE * 2).encode("utf-8-sig"),
        (LINE * 2).replace("\n", "\r\n").encode(),
        (LINE * 2).replace("\n", "\r").encode(),
        f"\n  {LINE}\n\n{LINE.strip()}".encode(),
    ],
    ids=["bom", "crlf", "cr", "blank-lines"],
)
def test_input_as_people_save_it_gives_the_same_events(empty, path, data):
    assert record_input(path, data).code == 0
    assert [event.payload for event in empty.events()] == [GOOD["payload"]] * 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_input_in_utf_16_is_refused_by_name(empty, path, encoding):
    result = record_input(path, (LINE * 2).encode(encoding))
    assert (result.code, "UTF-16" in result.err, list(empty.events())) == (2, True, [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b"{oops", "not JSON"),
        (b"[1]", "must be a JSON object"),
        (b'{"actor": "a"}', "kind must be"),
        (b'{"kind": "input"}', "actor must be"),
        (b'{"kind": "input", "actor": "a\\u001b"}', "actor must be"),
        (b'{"kind": "input", "actor": "a", "text": 1}', "'text' is not a field"),
        (b'{"kind": "input", "actor": "a", "parents": 1}', "must be a list"),
        (b'{"kind": "input", "actor": "a", "parents": [true]}', "each parent"),
        (b'{"kind": "input", "actor": "a", "parents": [2]}', "parent 2 is not an earlier event"),
        (b'{"kind": "input", "actor": "a", "parents": [-3]}', "counts back past"),
        (b'{"kind": "input", "actor": "a", "payload": 1e999}', "out of range"),
        (b'{"kind": "input", "actor": "a", "payload": "\xe9"}', "not UTF-8"),
        (b'{"kind": "redaction", "actor": "a"}', "kept for the trail's own record"),
        pytest.param(b"[" * 100_000, "nested deeper", id="deep"),
        pytest.param(b" " * (MAX_PAYLOAD * 2), "longer than the limit", id="long"),
    ],
)
def test_a_malformed_line_is_named_and_loses_nothing_before_it(empty, path, bad, cause):
    result = record_input(path, f"{LINE}\n{LINE}".encode() + bad + b"\n" + LINE.encode())
    assert (result.code, result.out) == (2, "0\n1\n")
    assert "line 4: " in result.err
    assert cause in result.err
    assert empty.verify().events == 2


def test_a_misspelt_kind_is_recorded_with_a_warning(empty, path):
    result = record_input(path, [GOOD | {"kind": "tool-call"}, GOOD | {"kind": "memory_write"}])
    assert result.code == 0
    assert "is it 'tool_call'?" in result.err
    assert "line 2" in result.err


def test_a_kind_may_be_any_printable_name(empty, path):
    result = record_input(path, [GOOD | {"kind": "model call"}, GOOD | {"kind": "décision"}])
    assert "is it 'model_call'?" in result.err
    assert [event.kind for event in empty.events()] == ["model call", "décision"]


def test_awkward_payloads_come_back_unchanged(empty):
    awkward = ["\ud83d", 2**80, 0.1, None, {"": "\n\u2028"}, ',"payload":,"hash":"']
    empty.record(Input("user", awkward), actor='a","salt":"\\')
    assert next(empty.events()).payload["content"] == awkward
    assert empty.redact([0]) == 1
    assert empty.verify().intact


@pytest.mark.parametrize("awkward", ["\ud83d", [2**80, -(10**400), 1e22, 5e-324, -0.0, 1.0, "\x7f\u2028😀"]])
def test_awkward_input_comes_back_unchanged(empty, path, awkward):
    assert record_input(path, [GOOD | {"payload": awkward}]).code == 0
    assert repr(next(empty.events()).payload) == repr(awkward)


def test_input_that_is_nested_too_deep_to_read_back_is_refused(empty, path):
    result = record_input(path, [GOOD | {"payload": json.loads("[" * 65 + "]" * 65)}])
    assert (result.code, "nested deeper" in result.err, list(empty.events())) == (2, True, [])


def test_a_kind_of_ones_own_is_a_dataclass(empty):
    @dataclass(frozen=True, slots=True)
    class Vote(Payload):
        kind = "vote"
        tally: object

    empty.record(Vote(MappingProxyType({"yes": 2})), actor="agent")
    assert [(event.kind, event.payload) for event in empty.events()] == [("vote", {"tally": {"yes": 2}})]


@pytest.mark.parametrize(
    "entry",
    [
        Entry(ToolCall("t"), "a", [5]),
        Entry(ToolCall("t"), "a", [-2]),
        Entry(Input("user", object()), "a"),
        Entry(Input("user", json.loads("[" * 70 + "]" * 70)), "a"),
        Entry(ToolCall("t"), "a", 0),
        Entry({"tool": "t"}, "a"),
    ],
)
def test_a_batch_with_one_bad_entry_records_nothing(empty, entry):
    with pytest.raises(WitnessError):
        empty.record_many([Entry(ToolCall("t"), "a"), entry])
    assert not list(empty.events())


def test_threads_and_a_process_share_one_chain_and_keep_their_own_order(empty, path):
    def in_thread(actor):
        parents = []
        for _ in range(20):
            parents = [empty.record(ToolCall("t"), actor=actor, parents=parents)]

    with recorder(path) as process, ThreadPoolExecutor(3) as pool:
        process.stdin.write(LINE.encode())
        process.stdout.readline()
        threads = [pool.submit(in_thread, f"thread-{number}") for number in range(3)]
        for _ in range(19):
            process.stdin.write(json.dumps(GOOD | {"parents": [-1]}).encode() + b"\n")
            process.stdout.readline()
            empty.record(ToolCall("t"), actor="between")
    assert [thread.result() for thread in threads] == [None] * 3
    last = {}
    for event in empty.events():
        if event.actor != "between":
            assert event.parents == last.get(event.actor, ())
            last[event.actor] = (event.seq,)
    assert empty.verify().events == 99


def test_a_killed_recorder_loses_no_acknowledged_event(empty, path, tmp_path):
    (source := tmp_path / "input").write_text(LINE * 100_000)
    with source.open() as stdin:
        process = subprocess.Popen([*WITNESS, "trail", "record", path], stdin=stdin, stdout=subprocess.PIPE)
        first = process.stdout.readline()
        process.kill()
        acknowledged = (first + process.communicate()[0]).count(b"\n")
    report = empty.verify()
    assert report.intact
    assert 0 < acknowledged <= report.events < 100_000
    assert empty.record(ToolCall("t"), actor="next") == report.events


def test_an_event_is_synced_before_it_is_acknowledged(empty, path, monkeypatch):
    synced = []
    monkeypatch.setattr("os.fsync", lambda _: synced.append(len(lines_of(path))))
    empty.record(ToolCall("t"), actor="agent")
    assert synced == [1]


@pytest.mark.parametrize(("cut", "events"), [(1, 10), (2, 9), (200, 9)])
def test_recording_goes_on_after_a_torn_line(trail, path, cut, events):
    put_lines(path, [b"".join(lines_of(path))[:-cut]])
    report = trail.verify()
    assert (report.intact, report.events, bool(report.torn_bytes)) == (True, events, events == 9)
    assert trail.record(ToolCall("t"), actor="agent") == events
    assert (verdict(path, "--allow-unanchored"), len(lines_of(path))) == (0, events + 1)


@pytest.mark.parametrize(
    ("damage", "event"),
    [(lambda text: text[:-1] + b"X", 9), (lambda text: text.replace(b"\n", b"\r"), 0)],
    ids=["last newline spoilt", "every newline spoilt"],
)
def test_whole_events_are_never_dropped_as_a_torn_line(trail, path, damage, event):
    put_lines(path, [damage(b"".join(lines_of(path)))])
    before = contents(path)
    assert verdict(path) == (1, event, "edited")
    assert record_input(path, LINE).code == 2
    assert contents(path) == before


@pytest.mark.parametrize("written", [0, 100, -1])
def test_blocks_that_a_power_cut_left_unwritten_are_a_torn_line(trail, path, written):
    *lines, last = lines_of(path)
    put_lines(path, [*lines, last[:written].ljust(len(last), b"\0")])
    assert trail.record(ToolCall("t"), actor="agent") == 9
    assert verdict(path, "--allow-unanchored") == 0


def test_a_full_disk_leaves_the_trail_as_it_was(trail, path):
    before = contents(path)

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["events.jsonl"]) + 500,) * 2)

    done = subprocess.run(
        [sys.executable, "-B", *WITNESS[1:], "trail", "record", path],
        input=(LINE * 5).encode(),
        capture_output=True,
        preexec_fn=limit,
    )
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"cannot record" in done.stderr
    assert contents(path) == before


def test_nothing_is_chained_to_an_edited_last_event(either, path):
    put_lines(path, [b"".join(edit_payloads(path, 9)).rstrip()])
    assert record_input(path, LINE).code == 2
    assert verdict(path) == (1, 9, "edited")


def test_entry_prints_the_silence_that_the_trail_was_made_with(path, notary):
    made = witness("trail", "init", path, "--max-silence", "10m")
    assert witness("trail", "anchor", path, *notary.option).code == 0  # which writes the settings again
    assert witness("trail", "entry", path).out == made.out
    assert 'max_silence = "2h"' in witness("trail", "entry", path, "--max-silence", "2h").out
    assert witness("trail", "entry", path).out == made.out


def test_entry_says_when_the_trail_kept_no_silence(path):
    result = witness("trail", "entry", Path(__file__).with_name("v1") / "trail")
    assert 'max_silence = "1h"' in result.out
    assert "does not say which max_silence" in result.err


def test_a_kept_silence_that_is_no_duration_does_not_reach_the_entry(empty, path):
    edit_settings(path, max_silence='1h"\n[[log]]')
    result = witness("trail", "entry", path)
    assert (result.code, result.out, "max_silence" in result.err) == (2, "", True)
