"""The history that 0.1.0 sealed and checked to leave the state in `v1`, which is never written again."""

import asyncio

from witness.core.ed25519 import PrivateKey
from witness.seal import write
from witness.sim.citizens import SimCitizens
from witness.sim.registry import SimRegistry
from witness.system.keytext import key_text

SHORT, LONG = b"second", b"a note. " * 200


def history(world, **first_terms):
    """Gives a function that seals more, and the log's size after each seal."""
    registry = world.registry = SimRegistry(key=PrivateKey.from_seed(b"r" * 32), clock=world.clock)
    world.http.hosts[registry.origin], world.key = registry.handle, str(registry.key.public_key)
    SimCitizens(registry)
    files, remote = (world.folder / "key.pem", world.folder / "secret"), world.network.remote(registry.origin)
    files[0].write_bytes(key_text(PrivateKey.from_seed(b"a" * 32), None))
    (digest_key := world.folder / "digest.key").write_text("d" * 64)
    asyncio.run(write.enrol(remote, "ada", "model", *files))

    def create(content, label, **terms):
        world.clock.advance(60)
        sealed = asyncio.run(write.create(remote, content, label, world.policy(**terms), *files))
        registry.grow(2)
        return sealed

    sizes, plain = [], {"plain_digest": True}
    for content, label, terms in (
        (b"first", "diary", plain),
        (SHORT, "diary", plain),
        (LONG, "notes", {"digest_key": digest_key}),
    ):
        create(content, label, **terms, **first_terms)
        sizes.append(registry.history().head.size)
    return create, sizes
