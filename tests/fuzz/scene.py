"""The honest parties whose output the seeds are. They are the same in every run, so that a fault replays."""

import json
from functools import cache
from hashlib import sha256

from tests.sim.directory import SimDirectory, SimKeyHistory
from tests.sim.nodes import key_of
from tests.sim.tlog import SimLog
from tests.sim.world import VirtualClock
from tests.support.feeds import feed_line
from witness.c2sp.cosign import Ed25519Cosigner
from witness.config.load import parse
from witness.core import tree
from witness.core.judge import SplitView
from witness.evidence.chain import ChainBroken
from witness.evidence.file import evidence_json
from witness.evidence.pins import Pins
from witness.f916 import lines
from witness.f916.rows import hashed_part
from witness.f916.seals import Dated
from witness.sim.citizens import SimCitizens
from witness.sim.registry import EVENTS, LEDGER, SimRegistry
from witness.system.clock import iso
from witness.system.http import Request

REGISTRY_KEY, FORMER_KEY, LOG_KEY, BOB, AGENT = map(key_of, ("registry", "former", "log", "bob", "agent"))
NOW = VirtualClock().now()
SECRET = "1f916_sk_" + sha256(b"bearer").hexdigest()
MEMORY = b"what the agent remembers"


class Scene:
    """A registry with a former key and one citizen, a C2SP log, and a hidden branch of each."""

    def __init__(self):
        self.registry = registry = SimRegistry(key=FORMER_KEY, clock=VirtualClock())
        SimKeyHistory(registry).rotate(REGISTRY_KEY)
        self.citizens, self.directory = SimCitizens(registry), SimDirectory(registry)
        self.directory.add(BOB.public_key, "bob", "https://bob.example/feed.jsonl")
        self.old, self.ledger = registry.grow(3), registry.grow(2, LEDGER)
        registry.fork("other")
        self.ada = self.citizens.register("ada")
        self.ada.secret = self.directory.secret = SECRET
        self.citizens.bind(self.ada, AGENT.public_key)
        self.citizens.seal(
            self.ada, "diary", sha256(MEMORY).hexdigest(), AGENT, Dated(NOW, "registry.example")
        )
        self.new = registry.grow()
        self.log = SimLog(key=LOG_KEY)
        self.log.grow(3)
        self.log.fork("other")
        self.log.grow(3)
        self.log.grow(3, "other")
        self.pins = Pins([registry.pin], [self.log.pin])

    def answer(self, route):
        """The registry's answer to a GET. Its routes never really wait."""
        try:
            self.registry.handle(Request(self.registry.origin + route)).send(None)
        except StopIteration as done:
            return json.loads(done.value.body)


SCENE = Scene()
COSIGNER = Ed25519Cosigner("bob.example", BOB)
HONEST = {SCENE.old, SCENE.new, SCENE.ledger, SCENE.log.head(3), SCENE.log.head()}
CHECKPOINT = SCENE.answer("/api/checkpoint")
CONSISTENCY = SCENE.answer(f"/api/checkpoint/consistency?log={EVENTS}&from=3&to=6")
DOSSIER = SCENE.answer("/api/record/ada")
NOTE = SCENE.log.note() + COSIGNER.cosign(SCENE.log.checkpoint(), NOW // 1000)
POLICY = (
    f"log {SCENE.log.vkey}\nwitness bob {COSIGNER.vkey} https://bob.example\ngroup all any bob\nquorum all\n"
)


@cache
def configured(folder, more="", registry=""):
    """A configuration that pins the registry. The rest is TOML to add."""
    pinned = f'origin = "{SCENE.registry.origin}"\nkey = "{REGISTRY_KEY.public_key}"'
    return parse(f"[[registry]]\n{pinned}\n{registry}\n{more}\n", folder)


def reference_feed():
    """As `witness.mjs` writes it."""
    grown = feed_line(SCENE.new, BOB, NOW, consistency="verified from 3")
    return feed_line(SCENE.old, BOB, NOW) + feed_line(SCENE.ledger, BOB, NOW) + grown


def day_file():
    """As a node writes it."""
    written, prev = b"", lines.NO_LINE
    for seq, (head, start) in enumerate([(SCENE.old, None), (SCENE.new, (3, SCENE.old.root))], 1):
        text = lines.seal_line(lines.countersignature(head, start, BOB), iso(NOW), seq, prev, BOB)
        written, prev = written + text + b"\n", lines.line_hash(text)
    return written


def evidence():
    """One document of each kind and dialect."""
    scene = Scene()
    registry, log = scene.registry, scene.log
    smaller, leaves = registry.grow(2, branch="other"), registry.history().leaves
    fork = SplitView(smaller, scene.new, tree.root_at(leaves, 5), tree.consistency_proof(leaves, 5, 6))
    previous, row = registry.history().rows[-1]["hash"], registry.append(prev_hash="1" * 64)
    proof, before = (tree.inclusion_proof(leaves, index, 7) for index in (6, 5))
    broken = ChainBroken(registry.stamp(), 6, hashed_part(EVENTS, row), proof, previous, before, 7)
    notes = SplitView(log.head(branch="other"), log.head(), log.head().root)
    return [evidence_json(each) for each in (fork, broken, notes)]
