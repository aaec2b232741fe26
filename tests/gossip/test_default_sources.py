"""Whom a new node compares with: the preset's feeds, those from a directory, and optional feeds."""

import json

import pytest

from tests.gossip.test_following import Cron
from tests.sim.directory import SimDirectory
from tests.support.command import witness
from tests.support.gossip import rounds, rows
from tests.support.outside import shared
from witness.config.load import load
from witness.core.ed25519 import PrivateKey
from witness.sim.registry import answer


def preset(folder, *options):
    """`init` makes no request for a key of its own making."""
    path = folder / "witness.toml"
    assert witness("--config", path, "init", "--preset", "1f916", *options).code == 0
    return path


def test_the_preset_compares_with_the_five_independent_witnesses(tmp_path):
    listed = json.loads(shared("data/1f916/responses/witnesses-2026-10-20.json").read_text())["witnesses"]
    assert [(feed.url, str(feed.key), feed.optional) for feed in load(preset(tmp_path)).feed] == [
        (row["url"], row["public_key"], True) for row in listed if row["id"] in (6, 7, 8, 11, 12)
    ]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "127.1", "registry.localhost"])
def test_on_loopback_they_are_written_but_switched_off(tmp_path, host):
    path = preset(tmp_path, "--url", f"http://{host}:1")
    assert (load(path).feed, path.read_text().count("# optional = true")) == ((), 5)


def optional(name):
    return f'[[feed]]\nname = "{name}"\nurl = "https://cron.example/{name}"\noptional = true\n'


async def test_a_dead_optional_feed_is_shown_but_only_the_last_is_an_incident(world, registry):
    cron, alice = Cron(world), await world.node("alice", more=optional("gone") + optional("feed"))
    cron.publish(registry.grow(), registry.grow())
    await rounds(world, 2)
    found = await rows(alice)
    assert (found["gone"]["agreement"], found["feed"]["agreement"]) == ("not compared", "agrees")
    assert ("HTTP 404" in found["gone"]["trouble"], (await alice.status())["level"]) == (True, "ok")
    assert await alice.ctx.store.read(lambda tx: tx.incidents.closed(1)) == []

    content = cron.files.pop("/feed")
    await rounds(world)
    assert (await alice.kinds(), (await rows(alice))["feed"]["agreement"]) == (
        ["no-live-source"],
        "not compared",
    )
    cron.files["/feed"] = content.splitlines(True)[1]
    await rounds(world)
    assert (await alice.kinds(), "rewritten" in (await rows(alice))["feed"]["notice"]) == ([], True)


async def test_a_peer_is_a_live_source_until_it_is_silent(world, registry):
    bob, alice = await world.node("bob"), await world.node("alice", ["bob"], more=optional("gone"))
    await rounds(world)
    assert await alice.kinds() == []
    alice.network.cut.add(bob.url)
    await rounds(world)
    assert sorted(await alice.kinds()) == ["no-live-source", "peer-silent"]


def test_suggest_adds_each_usable_feed_once_and_keeps_the_file(witnesses):
    node = witnesses.add(more='# mine\n# [[feed]]\n# url = "https://off.example/feed.jsonl"')
    directory, key = SimDirectory(witnesses.registry), PrivateKey().public_key
    directory.add(key, 'a "name"\n[[alert]]', "https://one.example/feed.jsonl")
    directory.add(key, "again", "https://two.example/feed.jsonl")
    directory.add(node.key, "ours", "https://ours.example/feed.jsonl")
    for url in ("https://off.example/feed.jsonl", "https://folder.example/", "https://localhost/feed.jsonl"):
        directory.add(PrivateKey().public_key, url=url)
    real = node.config.rename(node.folder / "real.toml")
    real.write_bytes(before := real.read_bytes().rstrip().replace(b"\n", b"\r\n"))
    real.chmod(0o640)
    node.config.symlink_to(real)

    assert (node("peers", "suggest").code, real.read_bytes()) == (0, before)
    assert node("peers", "suggest", "--add").out.count("Added ") == 1
    assert "Nothing was added" in node("peers", "suggest", "--add").out
    config = load(node.config)
    assert [(feed.url, feed.key, feed.optional) for feed in config.feed] == [
        ("https://one.example/feed.jsonl", key, True)
    ]
    assert real.read_bytes().startswith(before) and not config.alert
    assert (node.config.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_suggest_leaves_a_file_alone_that_would_not_load(witnesses):
    node = witnesses.add()
    node.config.write_text(before := "feed = []\n" + node.config.read_text())
    row = {"url": "https://one.example/feed.jsonl", "public_key": str(PrivateKey().public_key)}
    witnesses.registry.routes["GET /api/witnesses"] = lambda _: answer({"witnesses": [row]})
    result = node("peers", "suggest", "--add")
    assert (result.code, "unchanged" in result.err, node.config.read_text()) == (2, True, before)
