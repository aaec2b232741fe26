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
from witness.admin.source import public_source
from witness.core.errors import LocalError

FILE = ROOT / "config" / "github-workflow.yml"
SOURCE = "git+https://git.example/witness-node@0123abc"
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
                depth = options.get("fetch-depth", 1)
                clone(self.remote, self.work, *[f"--depth={depth}"] * bool(depth), "--branch", options["ref"])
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
def laptop(tmp_path):
    """A clone of a new repository."""
    git(tmp_path, "init", "--bare", "--initial-branch=main", "remote.git")
    made = clone(tmp_path / "remote.git", tmp_path / "laptop")
    git(made, "config", "user.name", "operator")
    git(made, "config", "user.email", "operator@example.org")
    return made


@pytest.fixture
def init(witnesses, laptop):
    registry = witnesses.registry
    where = ("--registry", registry.origin, f"--registry-key={registry.key.public_key}")
    words = ("--config", laptop / "witness.toml", "init", "--github", *where, "--url", witnesses.registry_url)
    return lambda *more: witness(*words, "--source", SOURCE, *more)


@pytest.fixture
def actions(witnesses, laptop, init, tmp_path):
    """Set up by `init --github` and the commands that it prints, with a function in the place of `gh`."""
    alerts, subscriber = Receiver(), Receiver()
    result = init("--alert", alert_url := witnesses.serve(alerts))
    assert result.code == 0, result.err
    with (laptop / "witness.toml").open("a") as config:
        config.write(f'[[subscriber]]\nname = "registry"\nwebhook = "{witnesses.serve(subscriber)}"\n')
    git(tmp_path, "init", "--bare", "--initial-branch=main", copy := tmp_path / "copy.git")
    (secrets := tmp_path / "secrets").mkdir()
    gh = f'gh() {{ test "$1 $2" = "secret set" && cat > "{secrets}/$3"; }}'
    for command in re.findall(r"(?m)^  (g[hi].*)", result.out):
        variables = os.environ | {"COPY_URL": copy.as_uri()}
        subprocess.run(
            ["bash", "-c", f"{gh}; {command}"],
            cwd=laptop,
            env=variables,
            input=alert_url.encode(),
            check=True,
        )
    made = Actions(
        tmp_path, tmp_path / "remote.git", {path.name: path.read_text() for path in secrets.iterdir()}
    )
    made.alerts, made.subscriber, made.copy = alerts, subscriber, copy
    return made


def test_init_commits_the_workflow_and_no_secret_and_the_laptop_needs_no_key_afterwards(
    actions, laptop, witnesses
):
    assert git(actions.remote, "show", "main:.github/workflows/witness.yml") == FILE.read_text()
    assert git(actions.remote, "show", "main:requirements.txt") == f"witness-node[apprise] @ {SOURCE}\n"
    assert git(laptop, "status", "--porcelain") == ""
    assert git(actions.copy, "rev-parse", "main") == git(actions.remote, "rev-parse", "main")

    shutil.rmtree(laptop / "state")
    actions.secrets["PING_URL"] = witnesses.serve(pings := Receiver())
    added = witness(
        "--config", laptop / "witness.toml", "alerts", "add", "--ping", actions.secrets["PING_URL"]
    )
    assert "gh secret set PING_URL" in added.out
    git(laptop, "add", ".")
    git(laptop, "commit", "--message=Ping")
    git(laptop, "push", "origin", "HEAD:main")
    history = git(actions.remote, "log", "--patch")
    assert not [
        text
        for text in (*actions.secrets.values(), "PRIVATE KEY")
        if re.search(rf"{re.escape(text)}\b", history)
    ]
    witnesses.registry.grow(1)
    assert (actions.run(), len(pings.requests)) == (0, 2)


def test_init_adds_to_an_ignore_file_and_repeats_the_warning(init, laptop):
    (laptop / ".gitignore").write_text("*.swp")
    said = init().out
    assert (laptop / ".gitignore").read_text() == "*.swp\n/state/\n"
    assert all(words in said for words in ("GitHub's terms", "--timer", "another host"))
    assert "never overwrites" in init().err


@pytest.mark.parametrize(
    ("script", "words", "cause"),
    [
        ("echo flask > requirements.txt", (), "never overwrites"),
        ("rm -rf .git", (), "in a clone"),
        ("git remote remove origin", (), "in a clone"),
        ("git branch -M master", (), "git branch -M main"),
        ("", ("--source", "git+https://me:token@git.example/w"), "no password"),
        ("", ("--source", "/home/me/witness-node"), "https://"),
        ("", ("--log", "go-sumdb"), "cannot cosign"),
    ],
)
def test_init_makes_nothing_that_a_runner_could_not_use(init, laptop, script, words, cause):
    subprocess.run(["sh", "-ec", script], cwd=laptop, check=True)
    before, result = set(laptop.iterdir()), init(*words)
    assert (result.code, cause in result.err, set(laptop.iterdir())) == (2, True, before), result.err


def test_the_runner_installs_the_commit_that_was_installed_here(tmp_path, monkeypatch):
    source = clone(remote_in(tmp_path, {"pyproject.toml": ""}), tmp_path / "source")
    git(source, "remote", "set-url", "origin", "https://git.example/w")
    commit = git(source, "rev-parse", "HEAD").strip()
    (about := tmp_path / "site" / "witness_node-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: witness-node\nVersion: 1\n")
    monkeypatch.syspath_prepend(about.parent)
    for record in (
        {"url": "https://git.example/w", "vcs_info": {"vcs": "git", "commit_id": commit}},
        {"url": source.as_uri(), "dir_info": {}},
    ):
        (about / "direct_url.json").write_text(json.dumps(record))
        assert public_source(None) == f"git+https://git.example/w@{commit}"
    git(source, "commit", "--allow-empty", "--message=Not pushed")
    with pytest.raises(LocalError, match="--source"):
        public_source(None)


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
    assert [alert["event"] for alert in actions.alerts.bodies] == ["opened", "explained"]

    registry.grow(4)
    assert actions.run(resolve=incident["id"], note='a "restored" $(backup)') == 0
    assert (actions.last_line()["tree_size"], actions.last_line()["consistency"]) == (9, "verified from 4")
    assert [alert["event"] for alert in actions.alerts.bodies] == ["opened", "explained", "resolved"]
    assert actions.alerts.bodies[2]["resolution"] == 'a "restored" $(backup)'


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


def test_no_line_is_published_while_the_second_repository_could_settle_a_copy(actions, witnesses):
    actions.refuse_pushes(remote=actions.copy)
    witnesses.registry.grow(3)
    assert (actions.run(), actions.run()) == (3, 3)
    assert "latest.jsonl" not in git(actions.remote, "ls-tree", "-r", "--name-only", "main")
    actions.refuse_pushes(False, actions.copy)
    assert (actions.run(), actions.last_line()["tree_size"]) == (0, 3)
