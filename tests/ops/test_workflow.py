"""The workflow's own steps, each run on a fresh clone of a local bare repository."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.ops.support import Receiver, clone, git, remote_in
from tests.support.command import witness, witness_process
from tests.support.outside import ROOT, program
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN

FILE = ROOT / "config" / "github-workflow.yml"
WORKFLOW = yaml.safe_load(FILE.read_text())
STEPS = WORKFLOW["jobs"]["witness"]["steps"]


class Actions:
    """Stands in for GitHub: its expressions, and the actions that the workflow uses."""

    def __init__(self, folder, remote, secrets):
        self.folder = folder
        self.remote = remote
        self.secrets = secrets
        self.runs = 0

    def run(self, **inputs):
        """The exit code of the first step that fails."""
        self.runs += 1
        self.temp, self.work = self.folder / f"temp-{self.runs}", self.folder / f"work-{self.runs}"
        self.temp.mkdir()
        self.values = {"secrets": self.secrets, "inputs": inputs, "runner": {"temp": str(self.temp)}}
        self.code, self.artifact = 0, None
        for step in STEPS:
            if step.get("name") != "Install" and self.holds(step.get("if", "")):
                code = self.use(step) if "uses" in step else self.shell(step)
                self.code = self.code or code or 0
        return self.code

    def holds(self, condition):
        known = {
            "": True,
            "always()": True,
            "failure()": self.code,
            "inputs.resolve != ''": self.values["inputs"].get("resolve"),
            "hashFiles('state/witness.db') != ''": (self.work / "state/witness.db").exists(),
            "hashFiles('state/mirror/**') != ''": (self.work / "state/mirror").exists(),
        }
        runs_anyway = "always()" in condition or "failure()" in condition
        return (runs_anyway or not self.code) and all(known[part] for part in condition.split(" && "))

    def expand(self, text):
        return re.sub(r"\$\{\{ (\w+)\.(\w+) }}", lambda match: self.values[match[1]].get(match[2], ""), text)

    def use(self, step):
        options, cache = step["with"], self.folder / "cache"
        match step["uses"].partition("@")[0]:
            case "actions/checkout":
                clone(self.remote, self.work, "--depth=1", "--branch", options["ref"])
            case "actions/cache/restore":
                if cache.exists():
                    shutil.copytree(cache, self.work / options["path"])
            case "actions/cache/save":
                shutil.rmtree(cache, ignore_errors=True)
                shutil.copytree(self.work / options["path"], cache)
            case "actions/upload-artifact":
                self.artifact = json.loads(Path(self.expand(options["path"])).read_text())
            case other:
                raise NotImplementedError(other)

    def shell(self, step):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        variables = {"PATH": path, "HOME": str(self.temp), "RUNNER_TEMP": str(self.temp)}
        variables |= {name: self.expand(text) for name, text in step.get("env", {}).items()}
        return subprocess.run(["bash", "-ec", step["run"]], cwd=self.work, env=variables).returncode

    def published(self, name):
        return git(self.remote, "show", f"main:public/{name}")

    def last_line(self):
        return json.loads(self.published("registry.example/latest.jsonl").splitlines()[-1])

    def refuse_pushes(self, refuse=True, remote=None):
        hook = (remote or self.remote) / "hooks" / "pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f"#!/bin/sh\nexit {int(refuse)}\n")
        hook.chmod(0o755)


@pytest.fixture
def actions(witnesses, tmp_path):
    """Set up as the operators' page says, with the shipped configuration pointed at loopback."""
    registry, alerts, subscriber = witnesses.registry, Receiver(), Receiver()
    text = (ROOT / "config" / "runner.toml").read_text()
    text = text.replace(FOUNDING_ORIGIN, f'{registry.origin}"\nurl = "{witnesses.registry_url}')
    text = text.replace(FOUNDING_KEY, str(registry.key.public_key)).replace("8/10s", "800/1s")
    text += '[[alert]]\nwebhook = { env = "ALERT_URL" }\n'
    text += f'[[subscriber]]\nname = "registry"\nwebhook = "{witnesses.serve(subscriber)}"\n'
    remote = remote_in(tmp_path, {"witness.toml": text})
    laptop = clone(remote, tmp_path / "laptop")
    assert witness("--config", laptop / "witness.toml", "init").code == 0
    git(laptop, "add", "public")
    git(laptop, "commit", "--message=Begin")
    git(laptop, "push")
    git(tmp_path, "init", "--bare", "--initial-branch=main", copy := tmp_path / "copy.git")
    git(laptop, "push", copy, "HEAD:main")
    key = (laptop / "state" / "witness-key.pem").read_text()
    made = Actions(tmp_path, remote, {"WITNESS_KEY": key, "ALERT_URL": witnesses.serve(alerts)})
    made.alerts, made.subscriber, made.copy = alerts, subscriber, copy
    made.secrets["COPY_URL"] = copy.as_uri()
    return made


def test_the_workflow_passes_actionlint_and_never_overlaps_itself():
    done = subprocess.run([program("actionlint"), FILE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert WORKFLOW["concurrency"] == {"group": "witness", "cancel-in-progress": False}


def test_a_failed_push_fails_the_job_alerts_and_lets_no_signature_out(actions, witnesses):
    witnesses.registry.grow(3)
    assert actions.run() == 0
    assert actions.last_line()["tree_size"] == 3

    witnesses.registry.grow(2)
    actions.refuse_pushes()
    assert actions.run() == 3
    assert [(alert["kind"], alert["subject"]) for alert in actions.alerts.bodies] == [
        ("publish-failed", "git-1")
    ]
    assert [line["tree_size"] for line in actions.subscriber.lines] == [3]

    witnesses.registry.grow(2)
    actions.refuse_pushes(False)
    assert actions.run() == 0
    assert actions.last_line()["consistency"] == "verified from 3"
    assert [(line["seq"], line["tree_size"]) for line in actions.subscriber.lines] == [(1, 3), (2, 7)]
    assert not [
        name for name in git(actions.remote, "ls-tree", "--name-only", "main").split() if name == "state"
    ]


def test_a_fork_is_published_before_the_job_fails_and_stays_until_it_is_resolved(actions, witnesses):
    registry = witnesses.registry
    registry.grow(4)
    assert actions.run() == 0

    registry.fork("other", at=2)
    registry.grow(5, branch="other")
    registry.show("other")
    actions.alerts.status = 503
    assert actions.run() == 1
    assert actions.last_line()["level"] == "diverged"
    (incident,) = actions.artifact["incidents"]
    assert incident["evidence"][0]["larger"]["tree_size"] == 7
    assert incident["evidence"][0]["prefix_root"] in actions.published("state.json")

    registry.show("main")
    registry.grow(1)
    actions.alerts.status = 200
    assert actions.run() == 1
    assert actions.last_line()["level"] == "diverged"
    assert [alert["event"] for alert in actions.alerts.bodies] == ["opened"]

    registry.grow(4)
    assert actions.run(resolve=incident["id"], note='a "restored" $(backup)') == 0
    assert (actions.last_line()["tree_size"], actions.last_line()["consistency"]) == (9, "verified from 4")
    assert [alert["event"] for alert in actions.alerts.bodies] == ["opened", "resolved"]
    assert actions.alerts.bodies[1]["resolution"] == 'a "restored" $(backup)'


def test_the_second_publisher_catches_up_and_the_witness_goes_on_from_it_without_github(
    actions, witnesses, tmp_path
):
    registry = witnesses.registry
    registry.grow(3)
    assert actions.run() == 0
    actions.refuse_pushes(remote=actions.copy)
    for _ in range(3):
        registry.grow(1)
        assert actions.run() == 3
    assert actions.last_line()["tree_size"] == 6
    actions.refuse_pushes(False, actions.copy)
    registry.grow(1)
    assert actions.run() == 0
    latest = "registry.example/latest.jsonl"
    assert git(actions.copy, "show", f"main:public/{latest}") == actions.published(latest)

    shutil.rmtree(actions.remote)
    config = clone(actions.copy, tmp_path / "server") / "witness.toml"
    config.write_text(config.read_text().replace('[[publish]]\nname = "copy"\ngit = "copy"\n', ""))
    registry.grow(2)
    assert witness_process("--config", config, "store", "adopt", env=actions.secrets).code == 0
    assert witness_process("--config", config, "once", env=actions.secrets).code == 0
    line = json.loads(git(actions.copy, "show", f"main:public/{latest}").splitlines()[-1])
    assert (line["tree_size"], line["consistency"]) == (9, "verified from 7")


def test_a_second_repository_that_never_took_a_push_settles_nothing(actions, witnesses, tmp_path):
    actions.refuse_pushes(remote=actions.copy)
    witnesses.registry.grow(3)
    assert actions.run() == 3
    config = clone(actions.copy, tmp_path / "server") / "witness.toml"
    config.write_text(config.read_text().replace('[[publish]]\nname = "copy"\ngit = "copy"\n', ""))
    status = witness_process("--config", config, "once", "--json", env=actions.secrets).json
    assert "is not the repository that this key was set up" in status["signing"]["why"]
