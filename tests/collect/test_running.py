"""Lag and alerts over time, and the daemon beside real nodes."""

import errno
import json
import os
import subprocess

import pytest

from tests.ops.support import Receiver
from tests.sim.world import SimNetwork
from tests.support.command import WITNESS, wait_for, witness
from tests.support.rotation import rotate
from tests.support.witnesses import http
from witness import collect
from witness.system.http import Response

HOOK = "https://hook.example"


@pytest.fixture
def hook():
    return Receiver()


@pytest.fixture
def once(stage, clock, hook):
    stage.registry.clock = clock

    def run(after=0):
        clock.advance(after)
        network = SimNetwork({stage.url: stage.registry.handle, HOOK: hook})
        terms = collect.read_terms(stage.policy())
        return collect.once(terms, stage.out, patience=600, alerts=[HOOK], http=network, clock=clock)

    return run


def test_a_quorum_that_falls_behind_is_alerted_once_and_so_is_its_return(stage, once, hook):
    covered = stage.all_sign()
    assert once().witnessed
    for _ in range(3):
        stage.north.sign(stage.registry.grow())
        status = once(after=190)
    [log] = status.logs
    assert (status.witnessed, log.size, hook.events) == (True, covered.size, [])
    assert [(each.state, each.lag_leaves, each.lag_seconds) for each in log.witnesses[:2]] == [
        ("current", 0, 0),
        ("behind", 3, 570),
    ]
    assert not once(after=30).witnessed and not once(after=30).witnessed
    assert sorted(kind for _, kind in hook.events) == ["quorum-lost", "witness-failing", "witness-failing"]
    assert "1 of the 2 witnesses needed keeps up: south is overdue" in hook.bodies[0]["detail"]
    stage.south.sign(stage.registry.stamp())
    assert once().witnessed
    assert hook.events[3:] == [("recovered", "quorum-lost"), ("recovered", "witness-failing")]


def test_a_short_outage_fails_the_run_but_alerts_nobody(stage, once, hook):
    stage.all_sign()
    stage.quorum = 3
    assert once().witnessed
    stage.west.path.unlink()
    assert (once(after=60).verdict, hook.events) == ("witness-unusable", [])
    once(after=600)
    assert ("opened", "quorum-lost") in hook.events


def test_a_refusal_is_alerted_at_once_and_kept_until_the_channel_takes_it(stage, once, hook):
    stage.all_sign()
    stage.west.refuse(stage.registry.grow())
    hook.status = 500
    assert once().problems == ("alert webhook-1: it answered HTTP 500",)
    hook.status = 200
    once(), once()
    [alert] = hook.bodies
    assert (alert["kind"], alert["subject"], alert["level"]) == ("witness-refuses", "west", "suspect")


def test_a_registry_that_withholds_proofs_loses_the_quorum(stage, once, hook):
    for each in stage.all.values():
        each.sign(stage.registry.grow())
    del stage.registry.routes["GET /api/checkpoint/consistency"]
    assert (once().verdict, hook.events) == ("witness-unusable", [])
    once(after=600)
    assert {"quorum-lost", "heads-unlinked"} <= {kind for _, kind in hook.events}


def test_the_channels_of_a_configuration_get_the_alerts(stage):
    (config := stage.folder / "alerts.toml").write_text(
        '[[alert]]\ncommand = ["sh", "-c", "cat > alert.json"]'
    )
    stage.west.refuse(stage.all_sign())
    stage.collect("--alert-config", config)
    assert json.loads((stage.folder / "alert.json").read_text())["kind"] == "witness-refuses"


def test_the_daemon_follows_nodes_serves_the_file_and_goes_on_after_a_kill(witnesses, hook, port, tmp_path):
    registry, url = witnesses.registry, f"http://127.0.0.1:{port}"
    registry.grow(2)
    nodes = [witnesses.add(name).start(wait=False) for name in ("alice", "bob")]
    for node in nodes:
        wait_for(node.wait_until_ready().sizes)
    pins = ["--registry-key", str(registry.key.public_key), *(f"--witness-key={node.key}" for node in nodes)]
    command = [
        *WITNESS,
        "collect",
        "--registry",
        witnesses.registry_url,
        *pins,
        "--listen",
        f"127.0.0.1:{port}",
    ]
    # With so long an interval, only the event streams can bring news.
    command += [
        *(f"--witness={node.url}" for node in nodes),
        "--interval=1h",
        "--alert",
        witnesses.serve(hook),
    ]

    def start():
        process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        witnesses.callback(process.wait), witnesses.callback(process.kill)
        return process

    def log():
        try:
            return json.loads(http(f"{url}/v1/status").body).get("logs", [{}])[0]
        except OSError:
            return {}

    def verify():
        (saved := tmp_path / "checkpoint.json").write_bytes(
            http(f"{witnesses.registry_url}/api/checkpoint").body
        )
        return witness("verify", "--checkpoint", saved, *pins, "--witness", f"{url}/quorum.jsonl")

    process = start()
    wait_for(log)
    for _ in range(2):
        head = registry.grow()
        wait_for(lambda size=head.size: log()["size"] == size)
    assert "VERDICT: witnessed" in verify().out
    served = http(f"{url}/quorum.jsonl")
    assert served.body == (tmp_path / "quorum.jsonl").read_bytes()
    assert http(f"{url}/quorum.jsonl", headers={"If-None-Match": served.headers["etag"]}).status == 304
    assert (
        json.loads(http(f"{url}/quorum.jsonl?lead={nodes[1].key}").body.split(b"\n")[0])["lead"]
        == nodes[1].key
    )
    assert [http(url + route).status for route in ("/.quorum.jsonl.state", "/quorum.jsonl?lead=x")] == [
        404,
        400,
    ]
    second = witness(
        *command[3:6], *pins, "--witness", nodes[0].url, "--out", tmp_path / "quorum.jsonl", "--once"
    )
    assert "another collector" in second.err

    process.kill(), process.wait()
    head = registry.grow()
    process = start()
    wait_for(lambda: log().get("size") == head.size)

    registry.fork("other", 1)
    registry.grow(head.size - 1, branch="other")
    registry.show("other", "bob")
    wait_for(lambda: {"split-view", "witness-refuses"} <= {kind for _, kind in hook.events})
    assert http(f"{url}/v1/status").status == 503 and verify().code == 1
    process.terminate()
    assert process.wait(60) == 0


def test_a_node_is_asked_for_its_latest_and_an_older_one_is_read_from_the_start(witnesses, tmp_path):
    registry, node, asked = witnesses.registry, witnesses.add().start(), []
    for _ in range(3):
        head = registry.grow()
        wait_for(lambda size=head.size: node.sizes() == {"identity_events": size})
    wait_for(lambda: len(node.lines()) == 3)

    def through(knows_latest):
        async def proxy(request):
            asked.append(route := request.url.split("/", 3)[3])
            if "latest" in route and not knows_latest:
                return Response(400)
            answer = http(f"{node.url}/{route}")
            return Response(answer.status, answer.body)

        terms = collect.Registry(
            registry=witnesses.registry_url,
            registry_key=str(registry.key.public_key),
            witnesses=[witnesses.serve(proxy)],
            witness_keys=[node.key],
        )
        return collect.once(terms, tmp_path / f"{knows_latest}.jsonl").logs[0].size

    assert through(True) == 3 and not any("after=0" in route for route in asked)
    assert through(False) == 3 and any("after=0" in route for route in asked)


def test_a_rotation_is_told_once_and_the_old_key_stops_counting(stage, once, hook):
    stage.north.sign(stage.registry.grow(), ago=1)
    thief = type(stage.west)(stage.west.path)
    thief.signer, thief.key = stage.north.signer, stage.north.key
    rotate(stage.north, record=True)
    stage.north.sign(signed := stage.registry.grow())
    thief.sign(stage.registry.grow())
    once()
    assert once().logs[0].witnesses[0].size == signed.size
    assert hook.events == [("notice", "witness-key-rotated")]


def test_a_file_that_cannot_be_written_is_an_alert_and_an_error(stage, once, hook, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    stage.all_sign()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        once()
    assert hook.events == [("opened", "cannot-write")] and not stage.out.exists()
