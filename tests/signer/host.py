"""A signer with a real store and real files, and none of the node around it.

A history is a string, one letter a leaf: "aab" extends "aa", and forks from "ab".
"""

import shutil
from dataclasses import replace
from functools import cache
from itertools import count, pairwise

from tests.exhaustive.histories import head_of, proof_in
from tests.sim.nodes import key_of
from tests.sim.world import VirtualClock
from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import NoteSigner
from witness.config.load import parse
from witness.core.findings import Kind
from witness.core.head import Head, LogId, Note
from witness.f916.witness_rotation import Rotation
from witness.keys import Identity
from witness.keys.sources import Keyring
from witness.node.node import pins_of
from witness.signer import journal
from witness.signer.merge import Record
from witness.signer.signedlines import signed_lines
from witness.signer.signer import Offer, Signer
from witness.sim.registry import SimRegistry
from witness.store.incidents import Incident
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store, Tx
from witness.system.blocking import in_place

ORIGIN, ELSEWHERE = "https://registry.example", "https://elsewhere.example"
LOG, LEDGER, TLOG = LogId(ORIGIN, "events"), LogId(ORIGIN, "ledger"), LogId("log.example")
KEY, NEXT_KEY = key_of("witness"), key_of("next")
START = VirtualClock().now()  # 08:00 UTC
HOUR, DAY = 3600, 86400
REMOTE = "origin 0a refs/heads/main /public/"


def registry(origin=ORIGIN, key="registry", note_name=None):
    noted = f'note_name = "{note_name}"\n' if note_name else ""
    return f'[[registry]]\norigin = "{origin}"\nkey = "{key_of(key).public_key}"\n{noted}'


def tlog(origin=TLOG.origin):
    return f'[[log]]\norigin = "{origin}"\nvkey = "{NoteSigner(origin.split("/")[0], key_of("registry")).vkey}"\n'


# Parts of a configuration. Those of [node] come first.
WATCH_ONLY, PUBLISH_FIRST = "watch_only = true\n", "publish_first = true\n"
SHARED = 'store = "postgresql://127.0.0.1/never-connected"\n'
POLLS, NOTES, PUSHES = registry(), registry(note_name="registry.example"), tlog()
GIT, COMMAND = '[[publish]]\ngit = "origin"\n', '[[publish]]\nname = "copy"\ncommand = ["true"]\n'

_HISTORIES = {}


@cache
def stamped(leaves, log=LOG, key="registry", at=0):
    _HISTORIES[root := head_of(leaves).root] = leaves
    return SimRegistry(log.origin, key_of(key)).sign(log.name, len(leaves), root, at)


@cache
def noted(leaves, log=TLOG, key="registry", extensions=()):
    _HISTORIES[root := head_of(leaves).root] = leaves
    origin = str(log).removeprefix("https://")
    text = Checkpoint(origin, len(leaves), root, extensions).text
    return Head(log, len(leaves), root, Note(NoteSigner(origin.split("/")[0], key_of(key)).sign(text)))


def link(one, other):
    smaller, larger = sorted((one, other), key=lambda head: head.size)
    return proof_in(_HISTORIES[larger.root], smaller.size)


def start_of(leaves):
    """As `proved_from`."""
    return len(leaves), head_of(leaves).root


def incident(log=LOG, id="fork", kind=Kind.SPLIT_VIEW, **fields):
    return Incident(id=id, topic=kind, kind=kind, log=log, detail="seen", opened_at=0, **fields)


class Rotating(Identity):
    """`KEY`, and from each midnight on the next of `later`."""

    def __init__(self, held=(KEY, NEXT_KEY), cosign=("ed25519",), later=(NEXT_KEY,)):
        keyring = Keyring(KEY.public_key, {key.public_key: key for key in held}.get)
        super().__init__(keyring, "witness", cosign)
        steps = zip(pairwise((KEY, *later)), count(START + 16 * HOUR * 1000, DAY * 1000))
        self._adopt(keyring, tuple(Rotation.make(*keys, midnight, ()) for keys, midnight in steps))


class Database(SqliteConnection):
    """With the two things that PostgreSQL can tell of itself. tests/store has them told by a real one."""

    copied = restarted = False

    def is_copy(self):
        return self.copied

    def has_restarted(self):
        return self.restarted

    def adopt(self):
        self.copied = self.restarted = False


class Host:
    def __init__(self, folder, parts, identity=None, blocking=in_place):
        self.folder, self.parts, self.blocking = folder, parts, blocking
        self.identity = identity or Identity.of(KEY)
        self.clock, self.db = VirtualClock(), Database(None)

    def open(self, *parts):
        """A new process, perhaps with another configuration."""
        self.parts = parts or self.parts
        self.config = parse('[node]\nname = "witness"\n' + "".join(self.parts), self.folder)
        self.state, self.public = self.config.node.state_dir, self.config.node.public_dir
        self.state.mkdir(parents=True, exist_ok=True)
        self.path, self.pins = self.public / "journal.jsonl", pins_of(self.config)
        self.store = Store(self.clock, self.db)
        self.signer = Signer(self.config, self.store, self.identity, self.pins, self.blocking)
        self.custodian = self.signer.custodian
        return self

    async def start(self, *parts):
        """The steps of a node's start, with the journal as its only file."""
        begun = await self.open(*parts).custodian.start()
        if begun.journal:
            await self.take(journal=begun.journal, complete=begun.complete)
        await self.custodian.started(begun.journal if begun.complete else None)
        await self.signer.release()
        return begun

    async def adopt(self, **options):
        await self.custodian.adopt(lambda tx: None, **options)
        await self.signer.release()

    async def do(self, work, *arguments):
        return await self.store.write(lambda tx: work(tx, *arguments))

    async def offer(self, head, *, halted=False, **fields):
        """With the last head and an honest proof, unless those are given."""
        last = fields.pop("last", self.tx.logs.get(head.log))
        offer = Offer(last, head, **{"proof": last and link(last.head, head)} | fields)
        return await self.store.write(lambda tx: self.signer.offer(tx, offer, halted=halted))

    async def sign(self, *heads):
        for head in heads:
            assert (await self.offer(stamped(head) if isinstance(head, str) else head)).state
        return await self.signer.release()

    async def take(self, **record):
        return await self.do(self.signer.take, Record("a peer", **record))

    async def publish(self):
        proposal = await self.signer.propose()
        await self.do(self.signer.published, proposal)
        return await self.signer.release()

    async def change(self, **custody):
        await self.do(lambda tx: tx.custody.set(replace(tx.custody.get(), **custody)))

    @property
    def tx(self):
        """For looking."""
        return Tx(self.db, self.clock.now())

    @property
    def custody(self):
        return self.tx.custody.get()

    @property
    def fence(self):
        return self.signer.fence(self.tx)

    @property
    def scan(self):
        return journal.scan(self.path.read_bytes(), self.identity.public_keys)

    @property
    def journal(self):
        return self.scan.read()

    def last(self, log=LOG):
        return (state := self.tx.logs.get(log)) and state.head

    def mark(self, log=LOG):
        return (state := self.tx.marks.get(log)) and state.head

    def lines(self):
        return self.tx.lines.after(ORIGIN, 0, 1000)

    def seqs(self):
        return [line.seq for line in self.lines()]

    def held(self):
        return [line.seq for line in self.tx.lines.held(ORIGIN)]

    def latest(self):
        """The seqs that peers are told of."""
        return sorted({line.seq for _, _, line in self.tx.latest_lines.ours(0, 1000)})

    def signed_lines(self):
        return signed_lines([line.text.decode() for line in self.lines()], self.identity.public_keys)

    def spoil(self, seq, old=b"registry.example", new=b"registry.exbmple"):
        text = self.tx.lines.at(ORIGIN, seq).text
        self.db.change("UPDATE lines SET text = ? WHERE seq = ?", (text.replace(old, new), seq))

    async def lose(self, first, last=None):
        await self.do(lambda tx: tx.lines.drop(ORIGIN, first, last or first))

    def backup(self):
        self.db._db.backup((copy := Database(None))._db)
        return copy

    def lose_markers(self, *folders):
        """As in any copy of those folders."""
        for folder in folders or (self.state, self.public):
            [path] = (folder / ".marker").glob("[!.]*")
            path.write_text("0 0 0\n")

    def lose_store(self):
        self.db = Database(None)
        shutil.rmtree(self.state)
