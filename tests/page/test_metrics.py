"""/metrics and the alert rules."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gossip import rounds
from tests.support.outside import ROOT, program
from witness.runtime.jobs import Stage
from witness.sim.registry import EVENTS

RULES = ROOT / "config" / "alert-rules.yml"


def promtool(*words, given=None):
    done = subprocess.run([program("promtool"), *words], input=given, capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


async def scrape(node):
    families = text_string_to_metric_families((await node.get("/metrics")).body.decode())
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    [found] = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return found


@pytest.fixture
async def alice(world, serve):
    world.registry.grow(3)
    world.registry.grow(1, 'a "quoted" \\ name')
    node = await serve('[[alert]]\nwebhook = "https://down.example"', peers=["bob"])
    await world.node("bob", ["alice"])
    await rounds(world, 2)
    return node


def test_the_rules_pass_promtool():
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alert-rules-test.yml"))


async def test_the_metrics_pass_promtool(alice):
    promtool("check", "metrics", given=(await alice.get("/metrics")).body)


async def test_the_rules_and_the_docs_name_only_what_a_node_exports(alice):
    samples = await scrape(alice)
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    selectors = [found for rule in rules for found in re.findall(r"(witness_\w+)(\{.*?\})?", rule["expr"])]
    assert len(selectors) >= 8
    for name, labels in selectors:
        wanted = set(re.findall(r'(\w+)="(.*?)"', labels))
        assert any(sample.name == name and wanted <= sample.labels.items() for sample in samples), name
    documented = re.findall(
        r"^\| `(witness_\w+)`", (ROOT / "docs/reference/http.md").read_text(), re.MULTILINE
    )
    assert set(documented) == {sample.name for sample in samples if sample.name.startswith("witness_")}


async def test_the_metrics_follow_a_fork(world, alice):
    samples = await scrape(alice)
    assert (value(samples, "witness_level"), value(samples, "witness_ready")) == (0, 1)
    assert value(samples, "witness_log_size", log='a "quoted" \\ name') == 1
    assert value(samples, "witness_peer_agreement", peer="bob", agreement="agrees") == 1
    assert value(samples, "witness_registry_polled_timestamp_seconds") == world.clock.now() / 1000

    world.registry.fork("other")
    world.registry.show("other", "bob")
    world.registry.grow(2)
    world.registry.grow(2, branch="other")
    for node in world.nodes:  # each signs its branch before they talk
        await node.run(Stage.POLL)
    await rounds(world, 2)
    await alice.get("/add-checkpoint", b"nonsense")

    samples = await scrape(alice)
    assert value(samples, "witness_level") == 3
    assert value(samples, "witness_incidents_open", level="diverged", kind="split-view") == 1
    assert value(samples, "witness_log_halted", log=EVENTS) == 1
    assert value(samples, "witness_alerts_owed", channel="webhook-1") == 1
    assert value(samples, "witness_peer_agreement", peer="bob", agreement="differs") == 1
    assert value(samples, "witness_add_checkpoint_total", status="400") == 1
    assert not [sample for sample in samples if "countersigned" in sample.name]  # a halt is not also a gap
