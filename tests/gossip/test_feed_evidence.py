"""A fork that a witness has proved reaches those who only read its files."""

import asyncio
import json
from dataclasses import astuple

import pytest

from tests.gossip.test_following import FEED, NAME, Cron
from tests.ops.support import clone as cloned
from tests.ops.support import git, remote_in, static
from tests.sim.nodes import key_of
from tests.sim.tlog import SimLog
from tests.support.citizens import Feed
from tests.support.command import wait_for, witness
from tests.support.gossip import chain, has_evidence, rounds, rows
from tests.support.witnesses import Witnesses
from tests.verify.test_sources import Published
from witness.c2sp.checkpoint import Checkpoint
from witness.core.judge import judge
from witness.evidence.file import evidence_json
from witness.f916.heads import head_row
from witness.sim.registry import EVENTS, SimRegistry
from witness.sim.server import serving_in_thread
from witness.system.http import Response

FOLDER = "registry.example"
LATEST = f"{FOLDER}/latest.jsonl"
APPEND = 'append_to = ["public/feed.jsonl"]'


async def diverged(world):
    """Two witnesses that have proved a fork between two sizes, and the head that they share."""
    registry = world.registry
    common = registry.grow(5)
    registry.fork("before")
    registry.show("before", "monitor")
    nodes = await chain(world, "alice", "bob", registry=APPEND)
    await rounds(world)
    registry.fork("other")
    registry.show("other", "bob")
    registry.grow(5)
    registry.grow(2, branch="other")
    await rounds(world, 4)
    assert [await node.kinds() for node in nodes] == [["split-view"]] * 2
    for node in nodes:
        world.hosts[f"https://{node.name}-files.example"] = static(node.config.node.public_dir)
    return nodes, common


async def monitor_of(world, names, path=LATEST, keyed=True):
    entries = [
        f'[[feed]]\nname = "{name}"\nurl = "https://{name}-files.example/{path}"\n'
        + f'key = "{key_of(name).public_key}"\n' * keyed
        for name in names
    ]
    return await world.node("monitor", node="watch_only = true", more="".join(entries))


def evidence_file(node):
    return node.config.node.public_dir / FOLDER / "evidence.json"


def fork_of(registry, size=3):
    heads = (registry.sign(EVENTS, size, bytes([byte]) * 32) for byte in (1, 2))
    return evidence_json(judge(*heads).evidence)


def saved(folder, document):
    (path := folder / "fork.json").write_text(json.dumps(document))
    return path


def published(folder):
    return [
        piece for path in folder.glob("evidence*.json") for piece in json.loads(path.read_text())["evidence"]
    ]


@pytest.mark.parametrize("path", [LATEST, FOLDER + "/{date}.jsonl", "feed.jsonl?token=hush"])
async def test_a_monitor_of_diverged_witnesses_gets_their_evidence(world, path):
    await diverged(world)
    monitor = await monitor_of(world, ["alice", "bob"], path)
    await rounds(world, 2, nodes=[monitor])
    assert await has_evidence(monitor)
    assert "feed-refuses" not in await monitor.kinds()
    assert "agrees" not in [row["agreement"] for row in (await rows(monitor)).values()]


@pytest.mark.parametrize("keyed", [True, False])
@pytest.mark.parametrize("served", [None, b"<html>", b'{"evidence": [7, {}]}', "forged"])
async def test_a_refusal_without_proof_accuses_nobody_and_is_no_agreement(world, served, keyed):
    (_, bob), _ = await diverged(world)
    path = evidence_file(bob)
    genuine, forged = path.read_bytes(), json.dumps({"evidence": [fork_of(SimRegistry())]}).encode()
    path.write_bytes(forged if served == "forged" else served) if served else path.unlink()
    world.registry.show("other", "monitor")  # bob's last head is the monitor's too
    monitor = await monitor_of(world, ["bob"], keyed=keyed)
    for _ in range(2):
        await monitor.start()
        await rounds(world, nodes=[monitor])
    assert sorted(await monitor.kinds()) == ["feed-refuses", "unreconciled"]
    assert (await rows(monitor))["bob"]["agreement"] == "not compared"
    path.write_bytes(genuine)
    await rounds(world, nodes=[monitor])
    assert await monitor.kinds() == ["split-view"]


async def test_a_feed_that_takes_back_its_last_head_agrees_only_once_it_signs_again(world, registry):
    cron, alice = Cron(world), await world.node("alice", more=FEED)
    refusal = {"status": "refused-consistency-failure", "witness_sig": None}
    outage = refusal | {"consistency": "unavailable (HTTP 503)"}
    for changes, expected in (({}, "agrees"), (outage, "agrees"), (refusal, "not compared"), ({}, "agrees")):
        cron.publish(registry.history().head, **changes)
        await rounds(world)
        assert (await rows(alice))[NAME]["agreement"] == expected
        assert await alice.kinds() == ["feed-refuses"] * (changes is refusal)


def test_a_bundle_keeps_the_evidence_and_a_seal_check_stops_at_it(tmp_path):
    with Witnesses(tmp_path) as witnesses:
        scene = Published(witnesses)
        folder = scene.names["clone"] / "public" / FOLDER
        (folder / "evidence.json").write_bytes(
            page := json.dumps({"evidence": [fork_of(witnesses.registry)]}).encode()
        )
        scene.host.files[f"/public/{FOLDER}/evidence.json"] = page
        for source in ("{clone}", "{static}/public/"):
            for command in ("fetch", "seal check"):
                assert "two different roots" in "".join(astuple(scene.run(command, source))[1:])
            assert published(next((tmp_path / "bundle").rglob(FOLDER)))


def test_compare_rests_on_the_published_proof(world, tmp_path):
    nodes, _ = asyncio.run(diverged(world))
    key, folders = world.registry.key.public_key, [node.config.node.public_dir for node in nodes]
    with serving_in_thread(static(tmp_path)) as url:
        urls = [f"{url}/{node.name}/public/{LATEST}" for node in nodes]
        for number, sources in enumerate([folders, [each / "feed.jsonl" for each in folders], urls]):
            proof = tmp_path / f"proof-{number}.json"
            result = witness("compare", *sources, "--key", key, "--evidence", proof)
            assert (result.code, "hold no proof" in result.out) == (1, False), result.out
            assert witness("evidence", "verify", proof, "--key", key).code == 0
    assert witness("evidence", "verify", evidence_file(nodes[0]), "--key", key).code == 0


def test_verify_checks_the_evidence_beside_a_feed(world, tmp_path):
    (alice, _), common = asyncio.run(diverged(world))
    checkpoint = saved(tmp_path, {"checkpoints": [head_row(common)]})
    (day_files := evidence_file(alice).parent).joinpath("latest.jsonl").write_bytes(
        alice.day_file().read_bytes().splitlines(True)[0]
    )
    files, status = static(day_files), [200]

    async def host(request):
        return Response(*status) if "evidence" in request.url and status != [200] else await files(request)

    def verdict(source):
        pins = "--registry-key", world.registry.key.public_key, "--witness-key", alice.key.public_key
        report = witness("verify", "--checkpoint", checkpoint, "--witness", source, *pins, "--json").json
        return report["verdict"], bool(report["evidence"])

    with serving_in_thread(host) as url:
        assert verdict(day_files / "latest.jsonl") == verdict(f"{url}/latest.jsonl") == ("diverged", True)
        status[0] = 503
        assert verdict(f"{url}/latest.jsonl") == ("witness-unusable", False)
        status[0] = 403  # as a bucket answers for a file that it lacks
        unproved = verdict(f"{url}/latest.jsonl")
    foreign = fork_of(SimRegistry())
    evidence_file(alice).write_text(
        json.dumps({"evidence": [foreign, foreign | {"larger": {"note": "\ud800"}}]})
    )
    assert verdict(day_files / "latest.jsonl") == unproved == ("consistent-unwitnessed", False)


async def test_what_is_published_is_never_dropped_and_is_read_across_pages(world):
    (alice, _), _ = await diverged(world)
    path, ours = evidence_file(alice), await alice.evidence()
    others = [fork_of(SimRegistry(), size) for size in range(1, 71)]
    path.write_text(json.dumps({"evidence": others}))
    await rounds(world, nodes=[alice])
    assert sorted(map(str, published(path.parent))) == sorted(map(str, ours + others))

    second = path.with_name("evidence-2.json")
    second.write_text(json.dumps({"evidence": ours}))
    path.write_text(json.dumps({"evidence": others[:64], "more": True}))
    monitor = await monitor_of(world, ["alice"])
    await rounds(world, nodes=[monitor])
    assert await has_evidence(monitor)

    path.write_text("torn")
    second.unlink()
    await rounds(world, nodes=[alice])
    assert published(path.parent) == ours


def test_import_halts_a_running_daemon_and_says_what_it_did(witnesses, tmp_path):
    registry = witnesses.registry
    registry.grow(5)
    node = witnesses.add().start()
    wait_for(node.sizes)
    foreign = node("evidence", "import", saved(tmp_path, fork_of(SimRegistry())))
    assert (foreign.code, "Not imported" in foreign.out, node.get("/v1/evidence")["evidence"]) == (
        4,
        True,
        [],
    )

    path = saved(tmp_path, {"evidence": [fork_of(SimRegistry()), fork := fork_of(registry)]})
    result = node("evidence", "import", path)
    assert (result.code, "Signing is halted" in result.out) == (0, True), result.out
    wait_for(lambda: node.get("/v1/status")["level"] == "diverged")
    assert fork in published(node.day_files)
    [_, again] = node("evidence", "import", path, "--json").json["evidence"]
    assert (again["result"], again["known"]) == ("diverged", True)
    assert node("incidents", "resolve", again["incident"]).code == 0
    assert node("evidence", "import", saved(tmp_path, fork), "--json").json["result"] == "resolved"
    assert fork in published(node.day_files)


def test_evidence_that_rests_on_notes_needs_only_the_registrys_key(tmp_path):
    registry = SimRegistry()
    signer = SimLog(origin := f"registry.example/{EVENTS}", registry.key, "registry.example")
    notes = [{"note": signer.sign(Checkpoint(origin, 3, bytes([byte]) * 32))} for byte in (1, 2)]
    piece = fork_of(registry) | dict(zip(("smaller", "larger"), notes, strict=True))
    (tmp_path / "evidence.json").write_text(json.dumps({"evidence": [piece]}))
    Feed(feed := tmp_path / "feed.jsonl").sign(registry.grow())
    [log] = witness("compare", feed, "--key", registry.key.public_key, "--json").json["logs"]
    assert (log["log"], log["result"], log["evidence"]) == (EVENTS, "differs", piece)


def test_a_git_publisher_sends_evidence_and_keeps_what_the_remote_has(witnesses, tmp_path):
    registry, remote = witnesses.registry, remote_in(tmp_path, {"README": ""})
    registry.grow(5)
    node = witnesses.add(more='[[publish]]\ngit = "origin"', init=False)
    cloned(remote, node.public)
    assert node("init").code == 0
    node("once")
    other = cloned(remote, tmp_path / "other")
    theirs, ours = fork_of(SimRegistry()), fork_of(registry)
    (other / FOLDER / "evidence.json").write_text(json.dumps({"evidence": [theirs]}))
    git(other, "add", ".")
    git(other, "commit", "--message=Evidence")
    git(other, "push")
    assert node("evidence", "import", saved(tmp_path, ours)).code == 0
    assert [incident["kind"] for incident in node("once", "--json").json["incidents"]] == ["split-view"]
    git(other, "pull")
    assert ours in (found := published(other / FOLDER)) and theirs in found
