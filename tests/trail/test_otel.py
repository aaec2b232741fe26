"""Recording from OpenTelemetry: two real frameworks, and the SDK itself for what they do not do on demand."""

import asyncio
import contextvars
import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from tests.support.command import witness
from tests.support.model import ANSWER, quiet_environment, scripted
from tests.trail.parties import own_policy
from witness.sim.server import serving_in_thread
from witness.trail import ToolCall, Trail, WitnessError
from witness.trail.otel import Incomplete, record_spans

CONTENT = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY"}


@pytest.fixture
def empty(path):
    return Trail.create(path)


@pytest.fixture
def provider():
    return TracerProvider(shutdown_on_exit=False)


@pytest.fixture
def agent(empty, path):
    def run(framework, *arguments, **variables):
        program = Path(__file__).with_name("agents") / f"with_{framework}.py"
        with serving_in_thread(scripted) as url:
            command = [sys.executable, program, path, *arguments]
            return subprocess.run(
                command, env=quiet_environment(url) | variables, capture_output=True, text=True
            )

    return run


def span(provider, operation, context=None, **attributes):
    named = {f"gen_ai.{name.replace('_', '.')}": value for name, value in attributes.items()}
    tracer = provider.get_tracer("test")
    return tracer.start_as_current_span(
        operation, context, attributes={"gen_ai.operation.name": operation} | named
    )


def tool(provider, name="tides", result="06:12", context=None):
    with span(
        provider, "execute_tool", context, tool_name=name, tool_call_arguments="{}", tool_call_result=result
    ):
        pass


def of_kind(trail, kind):
    return [event for event in trail.events() if event.kind == kind]


def tools(trail):
    return [event.get("tool") for event in of_kind(trail, "tool_call")]


def gaps(trail):
    return " ".join(event.get("reason") for event in of_kind(trail, "recording_gap"))


def whole(path):
    code = witness("trail", "verify", path, "--allow-unanchored").code
    assert code in (0, 4)
    return code == 0


@contextmanager
def unwritable(path):
    (path / "events.jsonl").rename(path / "away")
    yield
    (path / "away").rename(path / "events.jsonl")


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"])
def test_a_frameworks_run_is_recorded_with_its_branches(framework, agent, empty, path, notary):
    done = agent(framework, **CONTENT)
    assert (done.returncode, done.stdout.strip()) == (0, ANSWER), done.stderr
    events = list(empty.events())
    [question], (first, second) = of_kind(empty, "input"), of_kind(empty, "model_call")
    asking, answer = of_kind(empty, "model_result")
    assert question.get("content") == "When can we sail?" and first.parents == (question.seq,)
    assert (first.get("model"), first.get("version"), first.actor) == ("scripted", "scripted-1", "skipper")
    assert first.get("tools")[0]["name"] == "tides" and second.get("tools") is None
    assert (second.get("continues"), second.get("repeated")) == (first.seq, 1)
    assert answer.get("output")["messages"][0]["parts"][0]["content"] == ANSWER
    assert answer.get("output")["usage"] == {"input_tokens": 12, "output_tokens": 7}

    results = {
        events[each.parents[0]].get("arguments")["harbour"]: each for each in of_kind(empty, "tool_result")
    }
    assert results["Brest"].payload == {"output": {"high": "06:12"}, "error": None}
    assert "no gauge" in results["Cork"].get("error")
    assert set(second.parents) == {result.seq for result in results.values()}
    assert sum(event.parents == (asking.seq,) for event in events) == 2
    rerun = empty.rerun(start := results["Brest"].parents[0], start + 1)
    assert rerun.tool(ToolCall("tides", {"harbour": "Brest"}), actor="skipper").output == {"high": "06:12"}

    assert b"Brest" not in (path / "events.jsonl").read_bytes()
    assert empty.anchor(notary.witness).cosigned
    assert witness("trail", "verify", path, *own_policy(path), "--online").code == 0


def test_a_framework_that_withholds_content_gives_no_whole_recording(agent, empty, path):
    done = agent("langgraph")
    assert done.returncode == 1 and "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in done.stderr.splitlines()[-1]
    assert tools(empty) == ["tides", "tides"] and not whole(path)


def test_an_agent_killed_in_a_tool_leaves_the_call_and_no_end(agent, empty, path, notary, monkeypatch):
    assert agent("pydantic_ai", "dies").returncode == -signal.SIGKILL
    assert "tides" in tools(empty) and not of_kind(empty, "tool_result")
    empty.anchor(notary.witness)
    policy = own_policy(path)
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(path.with_name("an auditor has none")))
    for command in ("verify", "replay"):
        result = witness("trail", command, path, *policy)
        assert result.code == 4 and "A recording has no end: see event 0" in result.out
        assert "Intact" not in result.out and "forged the rest" not in result.out
        assert witness("trail", command, path, *policy, "--allow-incomplete").code == 0
        assert witness("trail", command, path, "--allow-incomplete").code == 4
    assert not empty.verify(policy=policy[1])


def test_a_failed_write_is_owned_up_to_once_the_disk_is_back(empty, path, provider):
    with pytest.raises(Incomplete, match="tool_call was lost"), record_spans(path, provider):
        with unwritable(path):
            tool(provider, "lost")
        assert not provider.force_flush()
        tool(provider, "kept")
    assert tools(empty) == ["kept"] and "tool_call was lost" in gaps(empty) and not whole(path)
    empty.redact(event.seq for event in of_kind(empty, "recording_gap"))
    assert not whole(path)


def test_a_disk_that_never_comes_back_leaves_no_end(empty, path, provider):
    recording = record_spans(path, provider)
    tool(provider)
    with unwritable(path), pytest.raises(Incomplete, match="its end was not recorded"):
        recording.end()
    assert not whole(path)


def test_one_recordings_end_does_not_finish_another(empty, path, provider):
    contextvars.copy_context().run(record_spans, path, TracerProvider(shutdown_on_exit=False))
    with record_spans(path, provider):
        tool(provider)
    assert not whole(path)


def test_a_recording_that_saw_nothing_says_so(empty, path, provider):
    with pytest.raises(Incomplete, match="instrumentation on"), record_spans(path, provider):
        provider.get_tracer("web").start_span("GET /").end()
    assert not whole(path)


def test_the_agents_own_exception_is_not_hidden(empty, path, provider):
    with pytest.raises(KeyError), record_spans(path, provider):
        raise KeyError


@pytest.mark.parametrize(
    ("limits", "result", "why"),
    [
        (SpanLimits(max_span_attribute_length=40), "x" * 41, "gen_ai.tool.call.result was cut short"),
        (SpanLimits(max_span_attribute_length=40), {"rows": ["x" * 41]}, "was cut short"),
        (SpanLimits(max_span_attributes=2), "x", "lost attributes"),
        (SpanLimits(), "x" * (9 << 20), "tool_result was lost"),
    ],
    ids=["text", "structure", "count", "payload"],
)
def test_what_a_limit_cuts_off_is_a_gap(empty, path, limits, result, why):
    provider = TracerProvider(span_limits=limits, shutdown_on_exit=False)
    with (
        pytest.raises(Incomplete, match=why),
        record_spans(path, provider),
        span(provider, "execute_tool", tool_name="tides") as running,
    ):
        running.set_attributes({"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": result})
    assert why in gaps(empty)


def test_spans_that_cross_either_end_are_gaps(empty, path, provider):
    tracer, run = provider.get_tracer("test"), {"gen_ai.operation.name": "invoke_agent"}
    early = tracer.start_span("early", attributes=run)
    with pytest.raises(Incomplete), record_spans(path, provider):
        early.end()
        late = tracer.start_span("late", attributes=run)
    late.end()
    assert "had begun before" in gaps(empty) and "still open at the end: 1" in gaps(empty)
    assert list(empty.events())[-1].kind == "recording_ended"


def test_sampling_thins_the_exports_and_not_the_trail(empty, path):
    provider, exported = TracerProvider(ALWAYS_OFF, shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    provider.get_tracer("test")  # a framework took its tracer before the recording began
    with record_spans(path, provider):
        tool(provider)
    assert tools(empty) == ["tides"] and whole(path) and not exported.get_finished_spans()


def test_a_caller_cannot_turn_the_recording_off_with_its_traceparent(empty, path, provider):
    unsampled = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))
    with record_spans(path, provider):
        tool(provider, context=trace.set_span_in_context(unsampled))
    assert tools(empty) == ["tides"]


async def test_runs_side_by_side_keep_to_their_own_trails(tmp_path, provider):
    both = asyncio.Barrier(2)

    async def run(name):
        with record_spans(trail := Trail.create(tmp_path / name), provider):
            await both.wait()
            tool(provider, name)
            await both.wait()
        return tools(trail)

    assert await asyncio.gather(run("one"), run("two")) == [["one"], ["two"]]


def test_a_task_that_outlives_its_run_does_not_leak_into_the_next(empty, path, tmp_path, provider):
    with record_spans(Trail.create(tmp_path / "earlier"), provider):
        tool(provider)
        leftover = contextvars.copy_context()
    with pytest.raises(Incomplete, match="may belong to another run"), record_spans(path, provider):
        leftover.run(tool, provider, "theirs")
        tool(provider, "ours")
    assert tools(empty) == ["ours"]


def test_a_thread_without_context_is_recorded(empty, path, provider):
    with record_spans(path, provider):
        (thread := threading.Thread(target=tool, args=[provider])).start()
        thread.join()
    assert tools(empty) == ["tides"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_cannot_end_its_parents_recording(empty, path, provider):
    with record_spans(path, provider):
        if not (child := os.fork()):
            try:
                tool(provider, "child")
                provider.shutdown()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert not whole(path)
        tool(provider, "parent")
    assert tools(empty) == ["child", "parent"] and whole(path)


def test_an_agent_that_a_tool_runs_is_a_branch_under_its_own_name(empty, path, provider):
    said = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "calm"}]}])
    with (
        record_spans(path, provider),
        span(provider, "invoke_agent", agent_name="lead"),
        span(provider, "execute_tool", tool_name="ask", tool_call_arguments="{}", tool_call_result="calm"),
        provider.get_tracer("web").start_as_current_span("not of the conventions"),
        span(provider, "invoke_agent", agent_name="scout\n"),
    ):
        with span(provider, "retrieval", retrieval_query_text="gales"):
            pass
        with span(provider, "chat", input_messages="[]", output_messages=said):
            pass
    assert [(event.actor, event.kind, event.parents) for event in empty.events()][1:-1] == [
        ("lead", "agent_call", (0,)),
        ("lead", "tool_call", (1,)),
        ("scout\\n", "agent_call", (2,)),
        ("scout\\n", "operation", (3,)),
        ("scout\\n", "model_call", (4,)),
        ("scout\\n", "model_result", (5,)),
        ("scout\\n", "agent_result", (3, 6)),
        ("lead", "tool_result", (2, 7)),
        ("lead", "agent_result", (1, 8)),
    ]


def test_a_tool_that_was_put_off_is_not_said_to_have_returned(empty, path, provider):
    with (
        record_spans(path, provider),
        span(provider, "execute_tool", tool_name="pay", tool_call_arguments="{}"),
    ):
        pass
    assert of_kind(empty, "no_result") and not of_kind(empty, "tool_result")


def test_a_recording_that_cannot_begin_stops_the_agent(path, provider):
    with pytest.raises(WitnessError, match="not a trail"):
        record_spans(path, provider)
    with pytest.raises(WitnessError, match="not the OpenTelemetry SDK's"):
        record_spans(Trail.create(path), trace.NoOpTracerProvider())


def test_the_core_needs_no_extra():
    program = """if True:
        import sys
        sys.modules["opentelemetry"] = sys.modules["mcp"] = None
        import witness.cli.trail, witness.trail.relay
        import witness.trail.otel"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.endswith("with its [otel] extra\n")
