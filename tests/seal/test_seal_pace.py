"""Sealing and checking behind the founding registry's rate limit."""

import asyncio
from hashlib import sha256

import pytest

from tests.support.edge import Edge
from witness.core.errors import Outage
from witness.f916.seals import SEAL
from witness.seal import write
from witness.system.hosts import Hosts
from witness.system.polite import Polite
from witness.verify.remote import Remote


def behind_edge(world, **terms):
    edge = world.http.hosts[world.registry.origin] = Edge(world.registry.handle, world.clock, **terms)
    return edge


def enrol_and_seal(world, count):
    def process():
        http = Polite(world.http, Hosts(world.folder / "hosts", world.clock), world.clock)
        return Remote(http, world.registry.origin, world.clock)

    files = world.folder / "key.pem", world.folder / "secret"
    asyncio.run(write.enrol(process(), "bob", "model", *files))
    for number in range(count):
        asyncio.run(write.create(process(), b"memory", f"n{number}", world.policy(handle="bob"), *files))


@pytest.mark.parametrize(("announces", "refusals"), [(True, 0), (False, 1)])
def test_enrolling_and_sealing_four_files_works(world, announces, refusals):
    edge = behind_edge(world, announces=announces)
    enrol_and_seal(world, 4)
    assert (len(world.citizens.register("bob").seals), edge.refused) == (4, refusals)


def test_spent_daily_budget_is_named_and_not_waited_for(world):
    world.citizens.daily[SEAL] = 1
    with pytest.raises(Outage, match=r"429 .the budget of 1 in 24 hours"):
        enrol_and_seal(world, 2)
    assert world.clock.monotonic() == 0


@pytest.mark.parametrize("announces", [True, False])
def test_waiting_keeps_the_pace(world, announces):
    edge, world.citizens.page = behind_edge(world, announces=announces), 2
    for number in range(4):
        world.feed.sign(world.seal(b"%d" % number))
    world.citizens.seal(world.agent, "diary", sha256(b"new").hexdigest(), world.agent_key)
    world.registry.grow()
    assert world.check(b"new", wait=120, **world.witnessed) == ("Stop", "no-quorum")
    assert edge.refused == 0 and len(edge.times) > 10
