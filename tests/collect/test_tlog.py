import asyncio

import pytest

from tests.ops.support import Receiver
from tests.sim.tlog import SimLog
from tests.support.command import witness
from tests.support.witnesses import Witnesses, http
from witness import collect
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.cosign import Ed25519Cosigner
from witness.c2sp.note import SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.core.ed25519 import PrivateKey
from witness.sim.server import serving
from witness.system.http import Response

NAMES = ("alice", "bob")


class Stage:
    """A log, two real nodes that know it, and a third witness that is down. The quorum is two."""

    def __init__(self, witnesses, log, nodes, folder):
        self.log, self.nodes, self.out, self.policy = log, nodes, folder / "cosigned", folder / "policy"
        self.third, self.answer = Ed25519Cosigner("carol", PrivateKey()), lambda body: Response(503)

        async def third(request):
            return self.answer(request.body)

        self.third_url = witnesses.serve(third)
        lines = [f"log {log.vkey} {witnesses.serve(log.handle)}"]
        lines += [f"witness {name} {node.vkey} {node.url}" for name, node in zip(NAMES, nodes, strict=True)]
        lines += [f"witness carol {self.third.vkey} {self.third_url}", "group two 2 alice bob carol"]
        self.policy.write_text("\n".join([*lines, "quorum two\n"]))

    def collect(self, *more):
        result = witness("collect", "--policy", self.policy, "--out", self.out, "--once", "--json", *more)
        assert result.out, result.err
        [self.status] = result.json["logs"]
        self.states = [each["state"] for each in self.status["witnesses"]]
        return result

    def written(self):
        assert witness("verify", "--policy", self.policy, "--checkpoint", self.out).code == 0
        return SignedNote.parse(self.out.read_text()).checkpoint

    def tell(self, node, request):
        assert http(f"{node.url}/add-checkpoint", bytes(request)).status == 200


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    logs = [SimLog(f"log.example/{number}") for number in range(8)]
    with Witnesses(tmp_path_factory.mktemp("nodes")) as witnesses:
        known = "".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs)
        nodes = [witnesses.add(name, registry=None, more=known).start(wait=False) for name in NAMES]
        for node in nodes:
            node.vkey = node.wait_until_ready()("key", "show", "--json").json["vkeys"][0]
        yield witnesses, logs, nodes


@pytest.fixture
def stage(network, tmp_path):
    witnesses, logs, nodes = network
    made = Stage(witnesses, logs.pop(), nodes, tmp_path)
    made.log.grow(300)
    return made


def test_each_checkpoint_is_cosigned_whatever_size_a_witness_holds(stage):
    stage.tell(stage.nodes[0], stage.log.request(0, 7))
    for _ in range(2):
        assert (stage.collect().code, stage.states) == (0, ["current", "current", "unreadable"])
        assert stage.written() == stage.log.checkpoint()
        stage.log.grow(5)


def test_without_a_quorum_the_last_note_stays(stage):
    stage.collect()
    stage.policy.write_text(
        stage.policy.read_text().replace(stage.nodes[1].url, f"{stage.nodes[1].url}/gone")
    )
    stage.log.grow()
    assert (stage.collect().code, stage.status["size"], stage.written().size) == (3, 300, 300)
    assert stage.status["witnesses"][1]["lag_leaves"] == 1


def test_a_cosignature_of_another_checkpoint_does_not_count(stage):
    stage.answer = lambda _: Response(200, stage.third.cosign(Checkpoint("x", 1, bytes(32)), 1).encode())
    stage.collect()
    assert (
        "does not verify" in stage.status["witnesses"][2]["detail"] and "carol" not in stage.out.read_text()
    )
    stage.answer = lambda body: Response(
        200, stage.third.cosign(SignedNote.parse(AddCheckpoint.parse(body).note).checkpoint, 1).encode()
    )
    assert stage.collect().code == 0 and "carol" in stage.out.read_text()


def test_a_witness_on_another_branch_refuses(stage, witnesses):
    stage.log.fork("other", 5)
    stage.log.grow(5, "other")
    stage.tell(stage.nodes[1], stage.log.request(0, branch="other"))
    hook = Receiver()
    assert (stage.collect("--alert", witnesses.serve(hook)).code, stage.states[1]) == (1, "refuses")
    assert ("opened", "witness-refuses") in hook.events and not stage.out.exists()


def test_a_fork_is_offered_to_nobody_and_an_old_checkpoint_is_not_written(stage):
    stage.collect()
    (stage.out.parent / ".cosigned.state").unlink()
    stage.log.fork("other", 290)
    stage.log.show("other")
    assert (stage.collect().code, stage.written().size) == (3, 300)
    stage.log.grow(20, "other")
    offered = []
    stage.answer = lambda body: offered.append(body) or Response(503)
    for _ in range(2):
        result = stage.collect()
        assert (result.code, result.json["evidence"][0]["kind"], offered) == (1, "split-view", [])
        stage.log.show("main")
    assert stage.written() == stage.log.checkpoint()


def test_a_log_in_a_folder(stage, tmp_path):
    (folder := tmp_path / "my log" / "tile" / "0" / "001.p").mkdir(parents=True)
    url = stage.policy.read_text().split()[2]
    stage.tell(stage.nodes[0], stage.log.request(0, 299))
    (root := folder.parents[2]).joinpath("tile/1/000.p").mkdir(parents=True)
    for name in ("checkpoint", "tile/0/001.p/44", "tile/1/000.p/1"):
        (root / name).write_bytes(http(f"{url}/{name}").body)
    stage.log.grow()
    assert (stage.collect("--tiles", root).code, stage.written().size) == (0, 300)
    result = witness(
        "collect", "--policy", stage.policy, "--tiles", root, "--out", root / "checkpoint", "--once"
    )
    assert result.code == 2 and "the log's own checkpoint" in result.err


async def test_a_running_collector_is_not_held_up_by_a_witness_that_hangs(stage):
    async def hang(request):
        await asyncio.Event().wait()

    statuses = asyncio.Queue()
    async with serving(hang) as url:
        stage.policy.write_text(stage.policy.read_text().replace(stage.third_url, url))
        async with collect.Collector(collect.read_terms(stage.policy), stage.out, interval=0.05) as collector:
            running = asyncio.create_task(collector.run(statuses.put_nowait))
            for _ in range(2):
                size = stage.log.grow()
                while (await statuses.get()).logs[0].size != size:
                    pass
                assert SignedNote.parse(stage.out.read_text()).checkpoint.size == size
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
