"""The manual against the product: its commands run, its configurations load, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.command import wait_for, witness
from tests.support.outside import ROOT
from witness.cli import cli
from witness.config.load import parse
from witness.config.schema import NodeSection, RegistrySection
from witness.core.ed25519 import PrivateKey
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN
from witness.sim.citizens import SimCitizens
from witness.sim.registry import CHECKPOINT, LEDGER
from witness.system.http import Response

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```(?:{language})\n(.*?)^ *```", (ROOT / page).read_text(), re.S | re.M)


def test_every_example_configuration_loads(tmp_path):
    files = [path.read_text() for path in (ROOT / "config").glob("*.toml")]
    uncommented = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (ROOT / "config" / "witness.toml").read_text())
    snippets = [block for page in PAGES for block in blocks(page, "toml")]
    assert len(files) >= 3 and len(snippets) >= 10
    for text in (*files, uncommented, *snippets):
        parse(text.replace('key = "..."', f'key = "{PrivateKey().public_key}"'), tmp_path)


def test_the_example_shows_every_key_of_node_and_registry():
    example, manual = (
        (ROOT / "config" / "witness.toml").read_text(),
        (ROOT / "docs/reference/configuration.md").read_text(),
    )
    for key in (*NodeSection.__struct_fields__, *RegistrySection.__struct_fields__):
        assert f"{key} = " in example and f"| `{key}` |" in manual, key


@each_page
def test_every_command_and_option_that_is_named_exists(page):
    shell = "\n".join(blocks(page, "sh|console")).replace("\\\n", " ")
    named = re.findall(r"`witness ([^`]+)`", page.read_text()) + re.findall(
        r"(?m)^\W*witness(?:ctl)? ([^#\n]+)", shell
    )
    for text in named:
        command, context, words = cli, click.Context(cli), text.split()
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
            command = command.get_command(context, words.pop(0))
            assert command, f"witness {text}"
        options = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", text)) <= options, f"witness {text}"


def test_every_command_is_in_the_manual():
    manual = (ROOT / "docs/reference/commands.md").read_text()
    assert [name for name in cli.list_commands(click.Context(cli)) if f"`{name}`" not in manual] == []


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_each_test_that_holds_a_promise_exists():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/internals/threat-model.md").read_text())
    assert len(named) >= 6
    assert [name for name in named if f"def {name}(" not in tests] == []


class Shell:
    """Runs the manual's lines in bash, with the registry on loopback in the place of the founding one."""

    def __init__(self, witnesses):
        self.registry, self.url, self.folder = witnesses.registry, witnesses.registry_url, witnesses.folder
        self.key = str(self.registry.key.public_key)
        self.registry.grow(3)
        self.registry.grow(1, LEDGER)

    def __call__(self, script, **variables):
        script = script.replace("--preset 1f916", f"--registry {self.url} --registry-key {self.key}")
        script = script.replace(FOUNDING_ORIGIN, self.url).replace(FOUNDING_KEY, self.key)
        assert "https://" not in re.sub(r'--note "[^"]*"', "", script)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {"PATH": path, "HOME": str(self.folder), "REGISTRY_KEY": self.key} | variables
        done = subprocess.run(
            ["bash", "-euc", script], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@pytest.fixture
def shell(witnesses):
    return Shell(witnesses)


def lines_of(page, *starts):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    return "\n".join(line.strip() for line in text.split("\n") if line.strip().startswith(starts))


def test_an_operators_commands_run(witnesses, shell):
    async def hook(request):
        return Response(200)

    first_steps = lines_of("README.md", "witness ").split("\n")
    assert first_steps.pop().startswith("witness run")  # other tests run the daemon
    assert "ok, but compared with nobody" in shell("\n".join(first_steps))
    config = shell.folder / "witness.toml"
    config.write_text(f'{config.read_text()}\n[[alert]]\nwebhook = "{witnesses.serve(hook)}"')
    shell(lines_of("docs/monitor/monitors.md", "witness alerts"))
    assert shell(lines_of("docs/witness/mirror.md", "witness audit")).count("whole") >= 4
    assert "Kept the store" in shell(lines_of("docs/witness/keys.md", "witness backup", "witness restore"))

    shell.registry.fork("other", 1)
    shell.registry.grow(2, branch="other")
    shell.registry.show("other")
    [incident] = witness("--config", config, "once", "--json").json["incidents"]
    runbook = re.sub(r"\bID\b", incident["id"], lines_of("docs/witness/runbook.md", "witness "))
    assert "Resolved" in shell(runbook.replace("LOG_KEY", shell.key))


def test_an_agents_commands_run(witnesses, shell):
    SimCitizens(shell.registry)
    node = witnesses.add().start()
    wait_for(node.sizes)

    def stamp_at_each_poll(call, response):
        shell.registry.stamp()
        return response

    shell.registry.faults[CHECKPOINT] = stamp_at_each_poll
    (shell.folder / "diary.md").write_text("Dear diary")
    variables = {"DAY_FILES": f"{node.url}/public/registry.example", "WITNESS_KEY": node.key}
    settings, steps = (
        lines_of("docs/agent/seals.md", "WH"),
        lines_of("docs/agent/seals.md", "witness seal").split("\n"),
    )
    enrol, create, check = steps[:3]
    variables["AGENT_KEY"] = json.loads(shell(f"{settings}\n{enrol.split('#')[0]} --json"))["public_key"]
    shell(f"{settings}\n{create}", **variables)
    wait_for(lambda: shell.registry.history().leaves.size in [line.get("tree_size") for line in node.lines()])
    assert shell(f"{settings}\n{check}", **variables).startswith("MATCH witnessed")
    verifying = lines_of("docs/agent/verify.md", "witness fetch", "witness verify --bundle")
    assert "VERDICT: witnessed" in shell(verifying.replace("HANDLE", "my-agent"), **variables)
