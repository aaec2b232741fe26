import asyncio

import pytest

from tests.sim.world import SimNetwork, VirtualClock
from tests.support.citizens import Feed, Scene
from tests.support.command import witness
from witness.seal import Policy
from witness.seal.check import Question, check
from witness.seal.network import Network
from witness.sim.citizens import SimCitizens
from witness.sim.registry import SimRegistry
from witness.sim.server import serving_in_thread


class World(Scene):
    """A scene on a simulated network and clock. It has no DNS unless a test gives it one."""

    def __init__(self, folder):
        self.clock = VirtualClock()
        super().__init__(folder, self.clock)
        self.http = SimNetwork({self.registry.origin: self.registry.handle})
        self.dns = None
        self.feed = Feed(folder / "feed.jsonl")
        self.witnessed = {"witnesses": [self.feed.path], "witness_keys": [self.feed.key]}

    @property
    def network(self):
        return Network(self.clock, self.http, self.dns, self.http)

    def policy(self, **terms):
        usual = {"handle": "ada", "registry": self.registry.origin, "registry_key": self.key}
        return Policy(**usual | {"state_dir": self.folder / "state"} | terms)

    def outcome(self, data, label="diary", wait=0, bundle=None, save_bundle=None, **terms):
        question = Question(data, label, self.policy(**terms), bundle, save_bundle)
        return asyncio.run(check(question, self.network, wait))

    def check(self, *arguments, **terms):
        """The exception's name and reason, or `match` and the verdict."""
        outcome = self.outcome(*arguments, **terms)
        self.said = str(outcome.failure)
        failure = outcome.failure
        return (type(failure).__name__, failure.reason) if failure else ("match", outcome.verdict)


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


class Agent:
    def __init__(self, folder, registry, url):
        self.folder, self.registry, self.url = folder, registry, url
        self.citizens = SimCitizens(registry)
        self.file, self.key = folder / "diary.md", folder / "keys" / "agent-key.pem"
        self.pin = str(registry.key.public_key)
        self.where = ["--handle", "ada", "--registry", url]
        self.what = [self.file, *self.where, "--label", "diary", "--registry-key", self.pin]

    def policy(self, **terms):
        return Policy(handle="ada", registry=self.url, registry_key=self.pin, **terms)

    def enrol(self):
        return witness("seal", "enrol", *self.where, "--key", self.key, "--json")

    def create(self, content, *options):
        if content is not None:
            self.file.write_bytes(content)
        result = witness("seal", "create", *self.what, "--key", self.key, *options)
        self.head = self.registry.stamp()
        return result

    def check(self, *options):
        self.result = witness("seal", "check", *self.what, *options)
        return self.result.out.partition("\n")[0], self.result.code


@pytest.fixture
def agent(tmp_path):
    registry = SimRegistry()
    with serving_in_thread(registry.handle) as url:
        registry.origin = url
        registry.grow(2)
        yield Agent(tmp_path, registry, url)


@pytest.fixture
def enrolled(agent):
    assert agent.enrol().code == 0
    return agent
