"""The manual against the product: its configurations load, its commands exist, and its links lead somewhere."""

import re
import subprocess
import sys

import click
import pytest

from tests.docs.pages import PAGES, blocks, shell_text, undefined
from tests.support.outside import ROOT
from witness.cli import cli
from witness.config.load import parse
from witness.core.ed25519 import PrivateKey

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_every_example_configuration_loads(tmp_path):
    files = [path.read_text() for path in (ROOT / "config").glob("*.toml")]
    uncommented = re.sub(r"(?m)^# (\[|\w+ = )", r"\1", (ROOT / "config" / "witness.toml").read_text())
    # A block that is saved as a file is run with its page.
    snippets = [text for page in PAGES for text in re.findall(r"(?ms)^```toml\n(.*?)^```", page.read_text())]
    assert len(files) >= 3 and len(snippets) >= 5
    for text in (*files, uncommented, *snippets):
        parse(text.replace('key = "..."', f'key = "{PrivateKey().public_key}"'), tmp_path)


@each_page
def test_every_command_and_option_that_is_named_exists(page):
    named = re.findall(r"`witness ([^`]+)`", page.read_text())
    for text in named + re.findall(r"(?m)^(?:sudo \S*|\W*)witness(?:ctl)? ([^#|\n]+)", shell_text(page)):
        command, context, words = cli, click.Context(cli), text.split()
        while isinstance(command, click.Group) and words and re.fullmatch("[a-z]+", words[0]):
            command = command.get_command(context, words.pop(0))
            assert command, f"witness {text}"
        options = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", text)) <= options, f"witness {text}"


@each_page
def test_every_variable_is_defined_on_its_page(page):
    assert undefined(shell_text(page)) == []


def test_the_python_defines_every_name_that_it_uses(tmp_path):
    for number, code in enumerate(code for page in PAGES for code in blocks(page, "python")):
        (tmp_path / f"block_{number}.py").write_text(code)
    check = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F", tmp_path]
    done = subprocess.run(check, capture_output=True, text=True)
    assert done.returncode == 0 and any(tmp_path.iterdir()), done.stdout + done.stderr


@each_page
def test_links_lead_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()))
    return [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: str(page.relative_to(ROOT)))
def test_every_page_is_listed_by_its_folder_or_the_index(page):
    index = ROOT / "docs/README.md"
    listing = own if (own := page.with_name("README.md")).exists() and own != page else index
    assert page == index or f"({page.relative_to(listing.parent)})" in listing.read_text()


def test_every_page_that_the_program_or_its_files_name_exists():
    folders = ("witness", "gossip", "config", "systemd", "examples")
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix != ".pyc"]
    texts = [
        path.read_text() for path in (*paths, ROOT / "Containerfile", ROOT / "CHANGELOG.md") if path.is_file()
    ]
    named = {name for text in texts for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", text)}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_each_test_that_holds_a_promise_exists():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    named = re.findall(r"`(test_\w+)`", (ROOT / "docs/internals/threat-model.md").read_text())
    assert len(named) >= 6
    assert [name for name in named if f"def {name}(" not in tests] == []
