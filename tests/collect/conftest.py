import json
import os
import subprocess

import pytest

from tests.sim.world import VirtualClock
from tests.support.citizens import DayFiles, Feed, Scene
from tests.support.command import witness
from tests.support.outside import program
from witness.sim.server import serving_in_thread
from witness.system.clock import DAY, Clock, iso


class Days(DayFiles):
    """A node's day files, of today unless `ago` says otherwise."""

    def __init__(self, public):
        super().__init__(public / "registry.example")
        self.source, self.key = self.folder, str(self.signer.public_key)

    def append(self, fields, ago=0):
        return super().append(fields, Clock().now() // DAY - ago)

    def sign(self, head, proved_from=(1, bytes(32)), ago=0):
        return super().sign(head, proved_from, ago)


class Mjs(Feed):
    """A feed of `witness.mjs`."""

    def __init__(self, path):
        super().__init__(path)
        self.source = path

    def line(self, head, **fields):
        return super().line(head, at=iso(Clock().now()), **fields)


class Stage(Scene):
    """A registry on loopback, two witnesses with day files and one with a feed, and a quorum of two."""

    def __init__(self, folder):
        super().__init__(folder)
        self.north, self.south = Days(folder / "north"), Days(folder / "south")
        self.west = Mjs(folder / "west.jsonl")
        self.all = {"north": self.north, "south": self.south, "west": self.west}
        self.out, self.quorum = folder / "out" / "quorum.jsonl", 2
        self.out.parent.mkdir()

    def policy(self, *, sources=True):
        text = f'quorum = {self.quorum}\n[registry]\nurl = "{self.url}"\nkey = "{self.key}"\n'
        for name, each in self.all.items():
            text += f'[[witness]]\nname = "{name}"\nkey = "{each.key}"\n'
            text += f'source = "{each.source}"\n' * sources
        path = self.folder / ("policy.toml" if sources else "users.toml")
        path.write_text(text)
        return path

    def all_sign(self, rows=1):
        head = self.registry.grow(rows)
        for each in self.all.values():
            each.sign(head)
        return head

    def collect(self, *more):
        result = witness("collect", "--policy", self.policy(), "--out", self.out, "--once", "--json", *more)
        assert result.out, result.err
        self.log = next(iter(result.json["logs"]), None)
        self.states = {each["name"]: each["state"] for each in self.log["witnesses"]} if self.log else {}
        return result

    def verify(self, head, *sources):
        given = [word for source in sources or [self.out] for word in ("--witness", source)]
        policy = self.policy(sources=False)
        return witness("verify", "--checkpoint", self.checkpoint(head), "--policy", policy, *given)

    def records(self):
        return [json.loads(line) for line in self.out.read_text().splitlines()]

    def rewrite(self, records):
        """As a dishonest collector would, with the count put right."""
        header, *rest = records
        self.out.write_text(
            "".join(json.dumps(each) + "\n" for each in [header | {"records": len(rest)}, *rest])
        )

    def reference(self, head, key, file=None):
        """The verdict of the protocol's own verifier."""
        if not (script := os.environ.get("WITNESS_VERIFY_MJS")):
            pytest.skip("needs the protocol's verify.mjs, at the path in $WITNESS_VERIFY_MJS")
        pins = ["--registry-key", self.key, "--witness-key", key]
        command = [
            program("node"),
            script,
            "--checkpoint",
            self.checkpoint(head),
            "--witness",
            file or self.out,
        ]
        out = subprocess.run([*command, *pins], capture_output=True, text=True, timeout=120).stdout
        return out.partition("VERDICT: ")[2].split()[0]


@pytest.fixture
def stage(tmp_path):
    made = Stage(tmp_path)
    with serving_in_thread(made.registry.handle) as made.url:
        yield made


@pytest.fixture
def clock():
    return VirtualClock(Clock().now())
