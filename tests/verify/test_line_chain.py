"""Whoever reads chained lines holds them to one rule."""

import json

import pytest

from tests.gossip.test_feeds import Follower
from tests.promises.test_one_history import NO_MIRROR, rotate_at_midnight
from tests.support.gaps import GappedDays
from witness.core.ed25519 import PrivateKey
from witness.core.jsontext import canonical
from witness.f916 import lines
from witness.node import node as nodes
from witness.signer.signedlines import is_sound, signed_lines
from witness.sim.registry import SimRegistry
from witness.system.clock import iso

SAVED = {
    "with a BOM": lambda text: b"\xef\xbb\xbf" + text,
    "respaced": lambda text: json.dumps(json.loads(text)).encode(),
}


def chained(count, registry=None, key=None, at=0):
    days = GappedDays(registry or SimRegistry(), key or PrivateKey())
    days.sign(at, count)
    return list(days.texts.values()), days.key.public_key


async def test_a_former_key_vouches_for_no_line_in_the_name_of_its_successor(world):
    node, registry, new = await world.node("alice", registry=NO_MIRROR), world.registry, PrivateKey()
    registry.grow(3)
    registry.fork("other")
    registry.grow(2)
    await node.run()
    old = node.key
    rotate_at_midnight(node, new)
    ours = registry.grow()
    await node.run()

    last, at = node.lines()[-1], iso(world.clock.now())
    fields = lines.countersignature(registry.grow(6, branch="other"), (ours.size, ours.root), old)
    forged = json.loads(lines.seal_line(fields, at, last["seq"] + 1, lines.line_hash(canonical(last)), old))
    forged = canonical(forged | {"witness_public_key": str(new.public_key)})
    voucher = lines.seal_line(fields, at, last["seq"] + 2, lines.line_hash(forged), old)
    [today] = node.config.node.public_dir.glob(f"*/{at[:10]}.jsonl")
    with today.open("ab") as file:
        file.write(forged + b"\n" + voucher + b"\n")
    await nodes.start(
        nodes.context(node.config, node.ctx.store, node.ctx.identity, world.clock, node.network)
    )
    assert (await node.last(), await node.kinds()) == (ours, [])


def test_a_second_prev_that_the_signature_does_not_cover_vouches_for_nothing():
    (first, second), key = chained(2)
    edited = first.replace(b"verified from 1", b"verified from 0")
    twice = b'{"prev":"%s",' % lines.line_hash(edited).encode() + second[1:]
    assert is_sound(first + b"\n" + twice, [key])
    assert not is_sound(edited + b"\n" + twice, [key])


@pytest.mark.parametrize("how", SAVED)
def test_a_line_that_an_editor_saved_comes_back_as_it_was_signed(how):
    texts, key = chained(3)
    found = signed_lines([SAVED[how](text).decode() for text in texts], [key])
    assert [item.line.text for item in found] == texts


@pytest.mark.parametrize("how", SAVED)
@pytest.mark.parametrize("readings", [1, 2])
async def test_a_feed_that_an_editor_saved_is_no_rewrite(how, readings):
    feed = Follower()
    (first, *rest), _ = chained(3, feed.registry, feed.key, feed.clock.now())
    feed.add(SAVED[how](first) + b"\n")
    if readings == 2:
        await feed.read_well()
    feed.add(b"\n".join(rest) + b"\n")
    assert (await feed.read_well())[-2:] == [2, 3]
