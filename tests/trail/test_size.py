"""What a command holds and prints does not grow with the trail."""

import tracemalloc

import pytest

from tests.support.command import witness
from tests.trail.parties import record_input
from witness.trail import Entry, Input, MemoryRead, MemoryWrite, ToolCall, Trail, disclose

CHAINS = {
    "steps": lambda number: ToolCall("search", {"page": number}),
    "reads": lambda number: MemoryRead.of("cache", str(number)),
    "copies": lambda number: MemoryWrite.of(f"copy-{number}", "six"),
}


def measured(*arguments):
    """The result of a command, and the most bytes that Python held for it."""
    tracemalloc.start()
    try:
        return witness("trail", *arguments), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def noted_after(path, payloads):
    """The arguments of `memory`, for a write that all of `payloads` led to."""
    chain = [*payloads, MemoryWrite.of("notes.md", "six")]
    Trail.create(path).record_many(Entry(each, "agent", [-1][:seq]) for seq, each in enumerate(chain))
    (file := path.with_name("notes.md")).write_text("six")
    return "memory", path, file, "--allow-unanchored"


@pytest.mark.parametrize("chain", CHAINS)
def test_memory_holds_and_prints_no_more_for_a_longer_chain(tmp_path, chain):
    short, long = (noted_after(tmp_path / str(n), map(CHAINS[chain], range(n))) for n in (300, 3000))
    witness("trail", *short)  # its imports
    (few, small), (many, large) = measured(*short), measured(*long)
    assert (few.code, many.code) == (0, 0)
    assert large < small + 50_000
    assert many.out.count("\n") == few.out.count("\n")
    assert "2,900 earlier" in many.out


def test_memory_lists_the_nearest_causes_and_counts_the_rest(path):
    command = noted_after(path, [Input("user", "go"), *map(CHAINS["steps"], range(9))])
    found = witness("trail", *command, "--limit", 3, "--json").json
    assert [[event["seq"] for event in found[name]] for name in ("sources", "steps")] == [[0], [7, 8, 9]]
    assert found["left_out"] == {"sources": 0, "steps": 6}


def test_memory_lists_fewer_causes_when_they_are_large(path):
    command = noted_after(path, [Input("user", "x" * 200_000)] * 5)
    found = witness("trail", *command, "--limit", 5, "--json").json
    assert (len(found["sources"]), found["left_out"]["sources"]) == (2, 3)


def test_a_disclosure_that_cannot_fit_is_refused_before_it_is_held(path, monkeypatch):
    monkeypatch.setattr(disclose, "MAX_DISCLOSURE", 1 << 20)
    Trail.create(path).record_many([Entry(Input("user", "x" * 100_000), "agent")] * 100)
    result, peak = measured("disclose", path, "0-99")
    assert (result.code, "do not fit" in result.err) == (2, True)
    assert peak < 5 << 20


def test_replay_shows_the_events_that_are_asked_for(trail, path):
    shown = witness("trail", "replay", path, "--events", "3,7-8", "--json").json
    assert ([event["seq"] for event in shown["events"]], shown["report"]["events"]) == ([3, 7, 8], 10)
    text = witness("trail", "replay", path, "--events", "3,7-8").out
    assert [row.split()[0] for row in text.splitlines() if "●" in row] == ["3", "7", "8"]
    assert text.startswith("-- not anchored from here on --")
    assert witness("trail", "replay", path, "--events", "10").code == 2


def test_record_does_not_warn_of_every_kind_in_a_long_input(path):
    Trail.create(path)
    result = record_input(path, [{"kind": f"tool_call{number}", "actor": "a"} for number in range(500)])
    assert (result.code, result.out.count("\n")) == (0, 500)
    assert 0 < result.err.count("\n") <= 100
