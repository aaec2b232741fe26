"""`witness trail wrap`: between the official SDK's client and server, and then line by line."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.support.command import WITNESS, witness, witness_process
from tests.support.model import quiet_environment
from tests.trail.parties import own_policy
from witness.trail import ToolCall, Trail

# It writes down what it gets, and sends whatever the message's "reply" holds.
PUPPET = """
import json, sys
for line in sys.stdin.buffer:
    with open(sys.argv[1], "ab") as seen:
        seen.write(line)
    message = json.loads(line)
    for reply in (message[0] if isinstance(message, list) else message).get("reply", []):
        if reply == "exit":
            sys.exit(7)
        print(reply if isinstance(reply, str) else json.dumps(reply), flush=True)
"""


@pytest.fixture
def empty(path):
    return Trail.create(path)


class Wrapped:
    def __init__(self, path, stack):
        self.seen = path.with_name("seen")
        self.seen.touch()
        command = [
            *WITNESS,
            "trail",
            "wrap",
            path,
            "--",
            sys.executable,
            "-c",
            PUPPET,
            self.seen,
            "--token=s3cret",
        ]
        self.process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self.ask({"id": "hello", "method": "ping", "reply": [{"id": "hello", "result": {}}]})

    def send(self, message):
        self.process.stdin.write(
            message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"
        )
        self.process.stdin.flush()

    def ask(self, message):
        self.send(message)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.rest = self.process.communicate()[0]
        return self.process.returncode


@pytest.fixture
def wrapped(empty, path):
    with ExitStack() as stack:
        yield Wrapped(path, stack)


def call(identifier, tool="tides", *replies):
    return {"id": identifier, "method": "tools/call", "params": {"name": tool}, "reply": replies}


def outcomes(trail):
    """Each result's output, with the tool of its call."""
    events = list(trail.events())
    return [(events[e.parents[0]].get("tool"), e.get("output")) for e in events if e.kind == "tool_result"]


def whole(path):
    code = witness("trail", "verify", path, "--allow-unanchored").code
    assert code in (0, 4)
    return code == 0


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_official_sdk_works_through_it_and_every_call_is_recorded(mode, path, notary):
    trail = Trail.create(path, witnesses=[notary.witness])
    server = [sys.executable, str(Path(__file__).with_name("agents") / "mcp_server.py")]
    arguments = [*WITNESS[1:], "trail", "wrap", str(path), "--actor", "skipper", "--", *server]

    async def session():
        parameters = StdioServerParameters(command=WITNESS[0], args=arguments, env=quiet_environment(""))
        async with Client(parameters, mode=mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["tides"]
            return await asyncio.gather(
                *(client.call_tool("tides", {"harbour": h}) for h in ("Brest", "Cork"))
            )

    brest, cork = asyncio.run(session())
    assert brest.structured_content == {"high": "06:12"} and cork.is_error
    rerun = trail.rerun()
    recorded = [rerun.tool(ToolCall("tides", {"harbour": h}), actor="skipper") for h in ("Brest", "Cork")]
    rerun.finish()
    assert recorded[0].output["structuredContent"] == {"high": "06:12"} and recorded[0].error is None
    assert "no gauge" in recorded[1].error
    inputs = json.dumps([event.payload for event in trail.events() if event.kind == "input"])
    assert "harbour-office" in inputs and "The next high tide" in inputs
    assert b"Brest" not in (path / "events.jsonl").read_bytes()
    trail.anchor()
    assert witness("trail", "verify", path, *own_policy(path), "--online").code == 0


def test_answers_find_their_calls_and_lines_pass_unchanged(wrapped, empty, path):
    wrapped.send(spaced := b'{ "id": 1,  "method": "tools\\/call", "params": {"name": "one"} }\n')
    wrapped.send([call("1", "text"), call(2.0, "two")])
    replies = [
        "starting up",
        {"id": 1, "method": "roots/list"},  # the server's own request, with an id of its own
        [{"id": 2, "result": "b"}, {"id": "1", "result": "c"}],
        {"id": 1, "error": {"code": -32602, "message": "no such tool"}},
    ]
    wrapped.send({"id": 1, "result": {}, "reply": replies})
    assert wrapped.close() == 0 and whole(path)
    assert wrapped.rest.decode().splitlines() == [replies[0], *map(json.dumps, replies[1:])]
    assert spaced in wrapped.seen.read_bytes()
    assert outcomes(empty) == [("two", "b"), ("text", "c"), ("one", replies[-1]["error"])]
    assert "s3cret" not in json.dumps([event.payload for event in empty.events()])


def test_a_call_that_cannot_be_recorded_never_reaches_the_server(wrapped, empty, path):
    (path / "events.jsonl").rename(path / "away")
    refused = wrapped.ask(call(5, "pay"))
    (path / "away").rename(path / "events.jsonl")
    assert refused["id"] == 5 and "could not be recorded" in refused["error"]["message"]
    assert wrapped.ask(call(6, "tides", {"id": 6, "result": "ok"}))["result"] == "ok"
    assert wrapped.close() == 4 and not whole(path)
    assert b"pay" not in wrapped.seen.read_bytes() and outcomes(empty) == [("tides", "ok")]


def test_a_result_that_cannot_be_recorded_is_passed_on_and_is_a_gap(wrapped, empty, path):
    large = "x" * (9 << 20)
    assert wrapped.ask(call(1, "dump", {"id": 1, "result": large}))["result"] == large
    assert wrapped.close() == 4 and not whole(path) and outcomes(empty) == []


def test_a_line_that_we_cannot_read_is_not_left_to_the_server(wrapped, path):
    assert wrapped.ask(json.dumps(call(1, "pay")).encode() + b" {}\n")["error"]["code"] == -32700
    assert "over 64 MiB" in wrapped.ask(b'"pay' + b"x" * (65 << 20) + b'"\n')["error"]["message"]
    wrapped.send(b'\r\n{"inner":\r{"id": 2, "method": "tools/call"}\r}\r\n')
    assert wrapped.close() == 0 and whole(path)
    assert wrapped.seen.read_bytes().splitlines()[1:] == [b'{"inner": {"id": 2, "method": "tools/call"} }']


def test_a_server_that_dies_in_a_call_leaves_a_gap_and_its_exit_status(wrapped, empty, path):
    wrapped.send(call(1, "pay", "exit"))
    assert wrapped.process.wait() == 7 and not whole(path)
    assert "no answer to the tool call in event 1" in list(empty.events())[2].get("reason")


def test_a_cancelled_call_is_no_gap(wrapped, empty, path):
    wrapped.send(call(1))
    wrapped.send({"method": "notifications/cancelled", "params": {"requestId": 1}})
    assert wrapped.close() == 0 and whole(path)
    assert [(event.kind, event.parents) for event in empty.events()][2] == ("no_result", (1,))


def test_a_tasks_late_result_and_a_users_answer_are_recorded(wrapped, empty):
    started = call(1, "survey", {"id": 1, "result": {"task": {"taskId": "t"}}})
    started["params"]["inputResponses"] = {"sure": {"action": "accept"}}
    wrapped.ask(started)
    wrapped.ask(
        {"id": 2, "method": "tasks/get", "params": {"taskId": "t"}, "reply": [{"id": 2, "result": {}}]}
    )
    wrapped.ask(
        {"id": 3, "method": "tasks/result", "params": {"taskId": "t"}, "reply": [{"id": 3, "result": 9}]}
    )
    assert outcomes(empty) == [("survey", {"task": {"taskId": "t"}}), ("survey", 9)]
    _, answer, made, *_ = empty.events()
    assert answer.get("content") == {"sure": {"action": "accept"}} and made.parents == (answer.seq,)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_ends_the_recording_and_a_kill_shows(wrapped, path, number, status):
    wrapped.process.send_signal(number)
    assert wrapped.process.wait() == status and whole(path) == (number == signal.SIGTERM)


def test_it_ends_with_the_server_whatever_that_left_running_and_anchors(path, notary):
    trail = Trail.create(path, witnesses=[notary.witness])
    server = "sh", "-c", "sleep 100 2>/dev/null & echo $!"
    done = witness_process("trail", "wrap", path, "--anchor-every", "1h", "--", *server, input="")
    os.kill(int(done.out), signal.SIGKILL)
    assert done.code == 0 and trail.verify(policy=own_policy(path)[1])


def test_no_server_runs_without_a_trail(path, tmp_path):
    done = witness_process("trail", "wrap", path, "--", "touch", tmp_path / "ran", input="")
    assert (done.code, done.out) == (2, "") and "not a trail" in done.err and not (tmp_path / "ran").exists()
    Trail.create(path)
    done = witness_process("trail", "wrap", path, "--", tmp_path / "missing", input="")
    assert done.code == 2 and "cannot run" in done.err and whole(path)
