"""Looking at a node's records without starting it, and so without changing them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from witness.config.schema import Config
from witness.core.custody import Custody, Provenance
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.keys import load_identity
from witness.keys.history import read_rotations
from witness.report.health import Process
from witness.runtime import presence
from witness.signer.copies import Records
from witness.signer.fence import Fence, fence
from witness.signer.journalfile import JournalFile
from witness.signer.signedlines import damaged
from witness.signer.signer import extends_mark, setup_of
from witness.store.connect import open_store, store_exists
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store, Tx
from witness.system.clock import Clock

_TRIES = 3  # a running node renames its markers while we look


@asynccontextmanager
async def stored(config: Config) -> AsyncIterator[Store]:
    """The store or, where it is lost, what the next start would make of the files, in memory."""
    if store_exists(config):
        async with open_store(config, Clock()) as store:
            if await store.read(lambda tx: tx.custody.find()):
                yield store
                return
    async with Store(Clock(), SqliteConnection(None)) as store:
        await _rebuild(config, store)
        yield store


async def _rebuild(config: Config, store: Store) -> None:
    from witness.node import node
    from witness.publish import records
    from witness.system.client import Client

    if not node.has_files(config):
        raise node.no_record(config)
    identity = load_identity(config)
    await store.write(lambda tx: tx.custody.set(Custody(str(identity.key_at(0)), Provenance.COPY)))
    async with Client() as http:
        ctx = node.context(config, store, identity, Clock(), http, threads=False)
        try:
            found = await records.take_copy(ctx, config.node.public_dir, "public_dir")
        except Invalid as error:
            raise LocalError(f"there is no store, and the published files cannot be read: {error}") from None
    if not found.marks and not await store.read(lambda tx: tx.lines.origins()):
        raise node.no_record(config)


def own_keys(config: Config, tx: Tx) -> set[PublicKey]:
    """Without the private key."""
    rotated = {key for rotation in read_rotations(config) for key in (rotation.old, rotation.new)}
    return rotated | {PublicKey.parse(tx.custody.get().key)}


async def at_rest(config: Config, store: Store) -> Process:
    """What can be told of a node from outside its process."""
    return Process(daemon_serving(config), fence=await next_fence(config, store))


def daemon_serving(config: Config) -> bool | None:
    """False if it is known to have ended. With a shared store, another machine's may be running."""
    return False if not config.node.store and presence.no_daemon_here(config) else None


async def next_fence(config: Config, store: Store) -> Fence:
    """As the next start would find it, as far as this machine can tell."""
    keys = await store.read(lambda tx: own_keys(config, tx))
    for _ in range(_TRIES):
        custody = await _next_custody(config, store, keys)
        if custody.provenance is not Provenance.COPY:
            break
    return fence(custody, setup_of(config))


async def _next_custody(config: Config, store: Store, keys: set[PublicKey]) -> Custody:
    file = JournalFile(config)
    found = Records.read(file, keys)
    custody, very_store = await store.read(lambda tx: (tx.custody.get(), found.is_very_store(tx)))
    if very_store:
        return custody
    journal = found.scan.read()
    # A start that found a copy has already looked at the files.
    started = custody.provenance is Provenance.COPY and custody.run
    whole = found.holds_all(journal) and (config.node.public_dir / "state.json").exists()
    if whole and not started:
        return replace(custody, provenance=Provenance.ORIGINAL)
    reach = max(custody.reach, journal.reach) if journal else custody.reach
    return replace(custody, provenance=Provenance.COPY, reach=reach, pending=whole and custody.pending)


def damage(config: Config, tx: Tx) -> str | None:
    """What is wrong with the stored lines and marks, by our own signature and by each other."""
    keys = own_keys(config, tx)
    for origin in tx.lines.origins():
        for day in tx.lines.days(origin):
            lines = tx.lines.of_day(origin, day.day)
            if bad := damaged(lines, keys):
                return f"line {bad[0].seq} of {origin} ({day.day}) is not as our key signed it"
            if len(lines) != day.lines:
                return f"its lines of {origin} ({day.day}) do not add up"
    for state in tx.marks.after(-1):
        if not extends_mark(tx, state.head):
            return f"its two records of {state.head.log} disagree"
    return None


def remedy_for_damage(config: Config) -> str:
    anew = "give it an empty database" if config.node.store else "move witness.db and its -wal file aside"
    return f"Stop the node and {anew}; it then goes on from its published files."
