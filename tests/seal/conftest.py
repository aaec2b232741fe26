import asyncio

import pytest

from tests.support.citizens import Feed, Scene
from witness.seal import Policy
from witness.seal.check import Question, check
from witness.seal.network import Network
from witness.sim.world import SimNetwork, VirtualClock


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


@pytest.fixture(autouse=True)
def own_state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state-home"))
