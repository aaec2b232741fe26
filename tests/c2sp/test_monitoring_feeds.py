"""Other witnesses' monitoring routes, read as feeds."""

import pytest

from tests.sim.tlog import SimLog
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.cosign import Ed25519Cosigner
from witness.core.ed25519 import PrivateKey
from witness.f916.witness_rotation import Rotation, record_text
from witness.system.http import Response

KEY = PrivateKey()
OTHER = Ed25519Cosigner("other.example", KEY)
EVERY_LOG = "https://other.example/{origin_hash}/checkpoint"


@pytest.fixture
def served(world):
    """What the other witness serves, by origin."""
    answers = {}

    async def handle(request):
        by_url = {EVERY_LOG.format(origin_hash=origin_hash(o)): answer for o, answer in answers.items()}
        return by_url.get(request.url, Response(404))

    world.hosts["https://other.example"] = handle
    return answers


def cosigned(log, size=None, branch="main", by=OTHER):
    return Response(200, (log.note(size, branch) + by.cosign(log.checkpoint(size, branch), 1)).encode())


def config(log, url=EVERY_LOG, pin=f'vkey = "{OTHER.vkey}"'):
    return f'[[log]]\nvkey = "{log.vkey}"\nurl = "https://log.example"\n[[feed]]\nurl = "{url}"\n{pin}\n'


async def outcome(node):
    await node.run()
    return (await node.status())["peers"][0]["agreement"], await node.kinds()


@pytest.mark.parametrize("pin", ["", f'key = "{KEY.public_key}"', f'vkey = "{OTHER.vkey}"'], ids=len)
async def test_its_checkpoint_agrees_until_it_shows_a_fork(serve, served, log, pin):
    node = await serve(config(log, EVERY_LOG.format(origin_hash=origin_hash(log.origin)), pin))
    log.grow(9)
    served[log.origin] = cosigned(log, 4)
    assert await outcome(node) == ("agrees", [])
    log.fork("other", at=4)
    log.grow(2, "other")
    served[log.origin] = cosigned(log, branch="other")
    assert await outcome(node) == ("differs", ["split-view"])


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (lambda log: Response(404), "peer-silent"),
        (lambda log: Response(500), "peer-silent"),
        (lambda log: Response(200, b"<html>"), "peer-silent"),
        (lambda log: cosigned(SimLog()), "peer-silent"),
        (lambda log: cosigned(log, by=Ed25519Cosigner("other.example", PrivateKey())), "peer-key-changed"),
    ],
)
async def test_bad_answer_is_the_feeds_fault_and_no_agreement(serve, served, log, answer, kind):
    node = await serve(config(log))
    log.grow(3)
    served[log.origin] = answer(log)
    assert await outcome(node) == ("not compared", [kind])
    served[log.origin] = cosigned(log)
    assert await outcome(node) == ("agrees", [])


@pytest.mark.parametrize("pin", [f'key = "{KEY.public_key}"', f'vkey = "{OTHER.vkey}"'], ids=len)
async def test_a_rotation_that_both_keys_signed_is_followed(world, serve, log, pin):
    node, new = await serve(config(log, pin=pin)), PrivateKey()
    log.grow(3)

    async def handle(request):
        if request.url == "https://other.example/public/key-rotations.json":
            return Response(200, record_text([Rotation.make(KEY, new, 0, ())]))
        return cosigned(log, by=Ed25519Cosigner("other.example", new))

    world.hosts["https://other.example"] = handle
    assert await outcome(node) == ("agrees", [])


async def test_many_logs_take_turns_across_restarts(serve, served, log, monkeypatch):
    monkeypatch.setattr("witness.compare.monitoring.MAX_REQUESTS", 2)
    quiet = [SimLog(f"quiet{number}") for number in range(4)]
    node = await serve("".join(f'[[log]]\nvkey = "{each.vkey}"\n' for each in quiet) + config(log))
    served[log.origin] = cosigned(log)
    agreements = []
    for _ in range(4):
        agreements.append((await outcome(node))[0])
        await node.start()
    assert agreements == ["not compared", "not compared", "agrees", "agrees"]
