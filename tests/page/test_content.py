"""What the page, the status and the metrics say, and what they keep back."""

import pytest

from tests.support.page import fill_logs
from witness.core.ed25519 import PrivateKey
from witness.f916.witness_rotation import Rotation
from witness.keys import Identity
from witness.keys.sources import Keyring
from witness.signer.signer import Signer

ROUTES = ("/", "/v1/status", "/metrics")


async def text(node, route="/"):
    answer = await node.get(route)
    assert answer.status == 200
    return answer.body.decode()


async def test_a_node_that_has_seen_nothing_does_not_look_well(serve):
    node = await serve()
    assert "<h1>Outage</h1>" in await text(node)
    await node.run()
    page = await text(node)
    assert "<h1>Nothing witnessed yet</h1>" in page
    assert "This node has no peers" in page


async def test_failing_work_is_named_but_not_its_cause(serve):
    node = await serve()
    node.ctx.workers.faults["poll https://registry.example"] = OSError("/var/lib/witness is full")
    page = await text(node)
    assert "own work is failing: poll<" in page
    assert "/var/lib" not in page


async def test_no_secret_and_no_local_path_is_shown(world, serve):
    world.registry.grow(3)
    node = await serve(
        f"""
        [[alert]]
        webhook = "https://hooks.example/hunter2"
        [[subscriber]]
        name = "registry"
        webhook = "https://subscriber.example/hunter2"
        [[feed]]
        url = "https://user:hunter2@feed.example/lines.jsonl?token=hunter2"
        [[log_list]]
        url = "https://lists.example/list?token=hunter2"
        [[publish]]
        command = ["{world.folder}/absent", "hunter2"]
        """
    )
    (node.config.node.state_dir / "mirror").write_text("in the way")
    for _ in range(2):
        world.clock.advance(60)
        await node.run()

    private = await node.status()
    assert private["incident_kinds"] == {"publish-failed": 2, "peer-silent": 1, "unreachable": 1}
    assert str(world.folder) in str(private["incidents"])
    assert str(world.folder) in str(private["logs"])
    for route in (*ROUTES, "/public/index.html"):
        shown = await text(node, route)
        assert "feed.example/lines.jsonl" in shown
        assert "hunter2" not in shown
        assert str(world.folder) not in shown


async def test_the_keys_to_pin_follow_a_rotation(world, serve, log):
    node, new = await serve(f'[[log]]\nvkey = "{log.vkey}"'), PrivateKey()
    log.grow(2)
    await node.push(log.request(0))
    keyring = Keyring(node.key.public_key, {key.public_key: key for key in (node.key, new)}.get)
    identity = Identity(keyring, "alice", ("ed25519", "ml-dsa-44"))
    ctx = node.ctx
    ctx.identity, ctx.signer = identity, Signer(ctx.config, ctx.store, identity, ctx.pins, ctx.blocking)
    identity._adopt(keyring, (Rotation.make(node.key, new, world.clock.now() + 1000, ()),))

    page = await text(node)
    vkeys = [cosigner.vkey for key in (node.key, new) for cosigner in identity.cosigners_of(key)]
    assert len(vkeys) == 4
    for key in (node.key.public_key, new.public_key, world.registry.key.public_key, log.vkey, *vkeys):
        assert f">{key}<" in page
    assert "Next key" in page

    world.clock.advance(2)
    page = await text(node)
    assert page.index(str(new.public_key)) < page.index("Former key") < page.index(str(node.key.public_key))


async def test_a_fork_of_a_c2sp_log_is_drawn_with_its_vkey(serve, log):
    node = await serve(f'[[log]]\nvkey = "{log.vkey}"')
    log.grow(2)
    log.fork("other")
    log.grow(1)
    log.grow(1, "other")
    await node.push(log.request(0))
    await node.push(log.request(3, branch="other"))

    page = await text(node)
    for branch in ("main", "other"):
        assert f">{log.head(branch=branch).root.hex()[:12]}</text>" in page
    assert page.count("on our history") == 1
    assert f"--key {log.vkey}<" in page


async def test_a_broken_chain_is_drawn(world, serve):
    world.registry.grow(3)
    world.registry.append(prev_hash="ab" * 32)
    world.registry.stamp()
    node = await serve()
    await node.run()
    assert ">abababababab</text>" in await text(node)


@pytest.mark.parametrize("route", ROUTES)
async def test_an_answer_does_not_grow_with_the_number_of_logs(serve, route):
    few, many = await serve(name="few"), await serve(name="many")
    await few.ctx.store.write(lambda tx: fill_logs(tx, 250))
    await many.ctx.store.write(lambda tx: fill_logs(tx, 1000))
    assert len(await text(many, route)) < len(await text(few, route)) * 1.01
