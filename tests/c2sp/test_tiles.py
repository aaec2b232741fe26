import pytest

from tests.sim.tlog import SimLog
from tests.sim.world import SimNetwork, VirtualClock
from witness.c2sp.tiles import Tile, TilesClient
from witness.core import tree
from witness.core.errors import Outage
from witness.core.judge import Forks, Unproven, judge
from witness.system.http import Response
from witness.system.pace import Pace


def client_of(log):
    network = SimNetwork({"http://log.example": log.handle})
    return TilesClient(network, "http://log.example", Pace(VirtualClock()))


@pytest.mark.parametrize(
    ("tile", "path"),
    [
        (Tile(0, 0), "tile/0/000"),
        (Tile(1, 1000, 1), "tile/1/x001/000.p/1"),
        (Tile(0, 1234067, 255), "tile/0/x001/x234/067.p/255"),
    ],
)
def test_tile_path(tile, path):
    assert tile.path == path


async def test_proofs_across_three_levels_take_a_few_tiles():
    log = SimLog()
    log.grow(66_000)
    for old, new in [(1, 66_000), (255, 65_536), (256, 257), (40_000, 65_537), (65_536, 65_900)]:
        log.calls.clear()
        proof = await client_of(log).proof(old, new)
        assert proof.hashes == tree.consistency_proof(log.branches["main"], old, new)
        assert proof.prefix_root == log.checkpoint(old).root
        assert len(log.calls) <= 8


async def test_deleted_partial_tile_is_read_from_the_full_one():
    log = SimLog()
    log.grow(300)
    assert (await client_of(log).proof(3, 10)).hashes == log.request(3, 10).proof
    assert [route for _, route in log.calls] == ["/tile/0/000.p/10", "/tile/0/000"]


@pytest.mark.parametrize("old", [4, 5, 256, 260])
async def test_tiles_prove_a_fork_at_any_size(old):
    log = SimLog()
    log.grow(300)
    log.fork("other", at=2)
    log.grow(old - 2, "other")
    verdict = judge(log.head(branch="other"), log.head(), await client_of(log).proof(old, 300))
    assert isinstance(verdict, Forks)


async def test_spoiled_tile_accuses_nobody():
    log = SimLog()
    log.grow(20)
    log.fault = lambda route, honest: Response(200, bytes(32) + honest.body[32:])
    assert judge(log.head(5), log.head(), await client_of(log).proof(5, 20)) == Unproven()


@pytest.mark.parametrize("answer", [Response(404), Response(500), Response(200, b"<html>")])
async def test_missing_tile_or_checkpoint_is_an_outage(answer):
    log = SimLog()
    log.grow(20)
    log.fault = lambda route, honest: answer
    with pytest.raises(Outage, match=r"tile/0/000\.p/20"):
        await client_of(log).proof(5, 20)
    with pytest.raises(Outage, match="/checkpoint"):
        await client_of(log).checkpoint()
