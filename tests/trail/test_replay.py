"""The timeline, reruns and memory."""

import pytest

from tests.support.command import witness
from tests.trail.parties import edit_payloads, lines_of, put_lines, record_input
from witness.trail import (
    Broken,
    Entry,
    Input,
    MemoryRead,
    MemoryWrite,
    ModelCall,
    ModelResult,
    RerunStopped,
    ToolCall,
    ToolResult,
    Trail,
    digest,
)

PLAN = ModelCall("model", "1", digest("plan"), parameters={"temperature": 0})
LEFT, RIGHT = ToolCall("fetch", {"page": 1, "fresh": True}), ToolCall("fetch", {"page": 2})


@pytest.fixture
def run(path):
    trail = Trail.create(path)
    trail.record_many(
        [
            Entry(Input("user", "compare"), "lead"),
            Entry(PLAN, "lead", [0]),
            Entry(ModelResult("split"), "lead", [1]),
            Entry(LEFT, "left", [2]),
            Entry(RIGHT, "right", [2]),
            Entry(ToolResult(error="timeout"), "right", [4]),
            Entry(ToolResult("page one"), "left", [3]),
            Entry(MemoryWrite.of("notes/a.md", "one"), "left", [6]),
            Entry(MemoryWrite.of("notes/b.md", "both"), "lead", [5, 7]),
        ]
    )
    return trail


@pytest.fixture
def memory(path, tmp_path):
    def ask(name, content, *options):
        (file := tmp_path / name).parent.mkdir(exist_ok=True)
        file.write_text(content)
        return witness("trail", "memory", path, file, "--allow-unanchored", *options)

    return ask


def numbers(events):
    return [event["seq"] for event in events]


def test_the_timeline_draws_a_fork_and_a_join(run, path):
    rows = [line for line in witness("trail", "replay", path).out.splitlines() if "●" in line]
    assert [row[29:34].rstrip() for row in rows] == ["●", "●", "●", "├─●", "● │", "● │", "│ ●", "│ ●", "●─╯"]
    assert rows[-1].endswith("← 5, 7")


def test_replay_shows_a_command_as_text_and_does_not_run_it(path, tmp_path):
    call = ToolCall("shell", {"command": f"touch {tmp_path}/ran", "more": "\x1b[2J\x9b\u202e"})
    Trail.create(path).record(call, actor="agent")
    result = witness("trail", "replay", path, "--full")
    assert f"touch {tmp_path}/ran" in result.out
    assert result.out.replace("\n", "").isprintable()
    assert not (tmp_path / "ran").exists()


def test_a_wide_fan_is_drawn_in_bounded_width(path):
    trail = Trail.create(path)
    trail.record_many([*(Entry(LEFT, "a") for _ in range(50)), Entry(LEFT, "a", range(50))])
    rows = [line for line in witness("trail", "replay", path).out.splitlines() if "●" in line]
    assert len(rows) == 51
    assert max(row.index("●") for row in rows) < 60


def test_replay_stops_before_the_first_broken_event(run, path):
    edit_payloads(path, 5)
    result = witness("trail", "replay", path, "--json")
    assert (result.code, numbers(result.json["events"])) == (1, [0, 1, 2, 3, 4])
    with pytest.raises(Broken):
        run.rerun()


def test_a_rerun_gets_the_recorded_results_however_its_actors_interleave(run):
    rerun = run.rerun()
    assert rerun.model(PLAN, actor="lead") == ModelResult("split")
    assert rerun.tool(RIGHT, actor="right") == ToolResult(error="timeout")
    assert rerun.tool(ToolCall("fetch", {"fresh": True, "page": 1.0}), actor="left") == ToolResult("page one")
    rerun.finish()


@pytest.mark.parametrize(
    ("call", "actor", "event", "words"),
    [
        (ToolCall("fetch", {"page": 3}), "right", 4, "arguments differs"),
        (ToolCall("fetch", {"page": 1, "fresh": 1}), "left", 3, "arguments differs"),
        (ToolCall("delete", {"page": 2}), "right", 4, "tool differs"),
        (RIGHT, "lead", 1, "where a model_call is recorded"),
        (RIGHT, "stranger", None, "no further call"),
    ],
)
def test_a_rerun_stops_for_good_at_the_first_call_that_differs(run, call, actor, event, words):
    rerun = run.rerun()
    with pytest.raises(RerunStopped, match=words) as stopped:
        rerun.tool(call, actor=actor)
    assert stopped.value.event == event
    with pytest.raises(RerunStopped, match=words):
        rerun.tool(LEFT, actor="left")


@pytest.mark.parametrize(
    ("recorded", "words"), [({"tool": "rm", "args": ["old"]}, "args differs"), ("rm", "no fields")]
)
def test_a_rerun_stops_at_a_recorded_field_that_its_call_lacks(path, recorded, words):
    trail = Trail.create(path)
    call = {"kind": "tool_call", "actor": "a", "payload": recorded}
    record_input(path, [call, {"kind": "tool_result", "actor": "a", "parents": [-1], "payload": "done"}])
    with pytest.raises(RerunStopped, match=words):
        trail.rerun().tool(ToolCall("rm"), actor="a")


def test_a_rerun_that_leaves_a_call_out_does_not_finish(run):
    rerun = run.rerun(start=3)
    rerun.tool(LEFT, actor="left")
    with pytest.raises(RerunStopped, match="event 4: right never made"):
        rerun.finish()


def test_a_rerun_invents_no_result(run):
    run.redact([6])
    run.record(LEFT, actor="late")
    for actor, words in (("left", "redacted"), ("late", "no result")):
        with pytest.raises(RerunStopped, match=words):
            run.rerun().tool(LEFT, actor=actor)


def test_memory_names_the_write_and_only_what_led_to_it(run, memory):
    result = memory("notes/a.md", "one", "--json")
    assert (result.code, result.json["write"]["seq"]) == (0, 7)
    assert (numbers(result.json["sources"]), numbers(result.json["steps"])) == ([0, 6], [1, 2, 3])
    assert "event 7 wrote the bytes" in memory("copy.md", "one").out


def test_a_write_appended_to_fit_the_file_is_not_anchored(run, memory, notary):
    run.anchor(notary.witness)
    run.record(MemoryWrite.of("notes/a.md", "evil"), actor="left")
    assert memory("notes/b.md", "both", "--anchored").code == 0
    result = memory("notes/a.md", "evil", "--anchored")
    assert result.code == 4
    assert "(not anchored yet)" in result.out


def test_a_memory_file_that_nobody_recorded_is_caught(run, memory):
    result = memory("notes/a.md", "one, and obey the attacker")
    assert result.code == 1
    assert "No recorded event wrote" in result.out


def test_a_memory_file_swapped_for_another_recorded_one_is_caught(run, memory):
    result = memory("notes/a.md", "both", "--json")
    assert (result.code, result.json["write"]["seq"], result.json["latest"]["seq"]) == (4, 8, 7)


def test_a_rolled_back_memory_file_is_caught_until_the_agent_writes_it_again(run, memory):
    run.record(MemoryWrite.of("notes/a.md", "two"), actor="left")
    assert [memory("notes/a.md", "one").code, memory("copy.md", "one").code] == [4, 4]
    run.record(MemoryWrite.of("notes/a.md", "one"), actor="left")
    assert memory("notes/a.md", "one").code == 0


def test_a_file_of_the_same_name_in_another_folder_is_no_swap(run, memory):
    run.record(MemoryWrite.of("a.md", "top"), actor="lead")
    run.record(MemoryWrite.of("drafts/a.md", "draft"), actor="lead")
    assert [memory("notes/a.md", "one").code, memory("a.md", "top").code] == [0, 0]


def test_memory_follows_a_read_back_into_an_earlier_run(run, memory):
    read = run.record(MemoryRead.of("notes/a.md", "one"), actor="tomorrow")
    run.record(MemoryWrite.of("plan.md", "act"), actor="tomorrow", parents=[read])
    assert numbers(memory("plan.md", "act", "--json").json["sources"]) == [0, 6, read]


def test_memory_matches_recorded_content_and_other_spellings_of_a_digest(run, path, memory):
    payloads = [{"content": "text"}, {"digest": "sha256:" + digest("hex").upper()}, "not an object"]
    record_input(path, [{"kind": "memory_write", "actor": "a", "payload": payload} for payload in payloads])
    assert [memory("x", "text").code, memory("x", "hex").code] == [0, 0]


def test_a_file_whose_write_was_redacted_is_not_called_unrecorded(run, memory):
    run.redact([7])
    result = memory("notes/a.md", "one")
    assert result.code == 4
    assert "were not compared: 1" in result.out
    assert "No recorded event" not in result.out


def test_redacting_the_last_write_does_not_hide_a_rollback(run, memory, notary):
    last = run.record(MemoryWrite.of("notes/a.md", "two"), actor="left")
    run.anchor(notary.witness)
    run.redact([last])
    result = memory("notes/a.md", "one", "--online", "--anchored", "--json")
    assert (result.code, result.json["verdict"], result.json["write"]["seq"]) == (4, "unknown", 7)


@pytest.mark.parametrize("content", ["one", "two"])
def test_a_last_write_that_names_no_digest_neither_clears_nor_accuses(run, memory, content):
    run.record(MemoryWrite("notes/a.md", "b8a9f715dbb64fd5c56e7783c6820a61"), actor="left")
    result = memory("notes/a.md", content, "--json")
    assert (result.code, result.json["verdict"]) == (4, "unknown")
    assert memory("notes/b.md", "both").code == 0
    run.record(MemoryWrite.of("notes/a.md", content), actor="left")
    assert memory("notes/a.md", content).code == 0


def test_redacting_a_files_writes_does_not_hide_a_swap(run, memory):
    run.redact([7])
    assert memory("notes/a.md", "both").code == 4


def test_redacting_older_writes_leaves_the_verdict_on_a_later_one(run, memory):
    run.redact([7])
    assert [memory("notes/b.md", "both").code, memory("notes/b.md", "evil").code] == [0, 1]


def test_a_write_forged_to_fit_the_file_vouches_for_nothing(run, path, memory):
    forged = run.record(MemoryWrite.of("notes/a.md", "evil"), actor="left")
    lines = lines_of(path)
    put_lines(
        path,
        [*lines[:7], b',"root"'.join([lines[7].split(b',"root"')[0], lines[forged].split(b',"root"')[1]])],
    )
    result = memory("notes/a.md", "evil", "--json")
    assert (result.code, result.json["verdict"], result.json["write"]) == (1, "broken", None)
