"""Trails against the real node."""

import subprocess
import sys

from tests.support.command import wait_for, witness
from tests.support.outside import ROOT
from tests.trail.parties import drop_heads, lines_of, own_policy, put_lines, rebuild, record_run, verdict
from witness.trail import Trail, Witness


def node_for(witnesses, path, *options):
    """A running node whose operator pasted what `trail init` printed, and that node under each of its keys."""
    node = witnesses.add(registry=None, more=witness("trail", "init", path, *options).out).start()
    return node, [Witness(node.url, vkey) for vkey in node("key", "show", "--json").json["vkeys"]]


def open_incidents(node):
    return [incident["kind"] for incident in node.get("/v1/status")["incidents"]]


def test_a_node_holds_the_head_and_gives_away_a_cut_tail_and_a_rebuilt_chain(witnesses, path, tmp_path):
    node, keys = node_for(witnesses, path)
    trail = Trail(path)
    stranger = Trail.create(tmp_path / "stranger").anchor(keys[0])
    assert "does not know this trail" in stranger.failed[0][1]

    for count in (0, 4, 3):
        record_run(trail, count)
        assert len(trail.anchor(*keys).cosigned) == 2
    record_run(trail, 3)
    drop_heads(path)  # so that only the node's 409 tells the trail where to prove from
    assert witness("trail", "anchor", path).code == 0
    assert verdict(path, "--online", *own_policy(path)) == 0
    assert open_incidents(node) == []

    lines = lines_of(path)
    drop_heads(path)
    put_lines(path, lines[:8])
    assert verdict(path, "--online") == (1, 8, "cut")

    put_lines(path, lines)
    rebuild(path, 5)
    assert verdict(path, "--online") == (1, 0, "rebuilt")
    assert witness("trail", "anchor", path).code == 1
    wait_for(lambda: open_incidents(node) == ["split-view"], "the node to prove the fork")
    assert verdict(path, "--online") == (1, 0, "rebuilt")


def test_a_recorder_that_goes_quiet_raises_log_silent_until_it_is_back(witnesses, path):
    node, keys = node_for(witnesses, path, "--max-silence", "500ms")
    trail = Trail(path)
    record_run(trail, 1)
    assert trail.anchor(keys[0]).cosigned
    wait_for(lambda: open_incidents(node) == ["log-silent"], "log-silent")
    with trail.anchoring(every=0.05):
        wait_for(lambda: record_run(trail, 1) and not open_incidents(node), "the recovery")


def test_the_example_anchors_a_branching_run_and_catches_the_cut():
    done = subprocess.run([sys.executable, ROOT / "examples/agent_trail.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for words in ("├─●", "11 events, 11 anchored", "Event 8 wrote", "event 9: the tail was cut off"):
        assert words in done.stdout
