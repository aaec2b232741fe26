"""Capturing an environment, comparing it with today's, and restoring its files."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

from tests.support.command import witness
from tests.support.outside import program
from tests.trail.parties import lines_of, own_policy, put_lines
from witness.trail import Environment, Payload, SideEffect, ToolCall, Trail, digest
from witness.trail.environment import capture

FILES = {
    "prompt.md": "\ufeffBe brief.\r\n".encode(),
    "notes/day one/ünï\n.txt": ("x" + "é" * 600_000).encode(),  # a piece ends inside a character
    "notes/empty": b"",
    os.fsdecode(b"notes/\xff.bin"): bytes(range(256)),
    "tool.sh": b"#!/bin/sh\ntouch ran\n",
}


@pytest.fixture
def empty(path):
    return Trail.create(path)


@pytest.fixture
def work(tmp_path, monkeypatch):
    folder = tmp_path / "work"
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "tool.sh").chmod(0o4755)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def git(work):
    def run(*words):
        settings = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return subprocess.run(
            [program("git"), *settings, *words], check=True, capture_output=True, text=True
        ).stdout

    run("init", "-b", "main"), run("add", "."), run("commit", "-m", "First")
    return run


def replay(path, *options):
    return witness("trail", "replay", path, "--environment", "--allow-unanchored", *options)


def findings(path, *options):
    """All but what is the same, which alone exits 0."""
    result = replay(path, "--json", *options)
    found = {(f["part"], f["name"]): f["detail"] for f in result.json["findings"] if f["state"] != "same"}
    assert (result.code, result.json["same"]) == ((4, False) if found else (0, True))
    return found


def held(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def recorded(trail):
    return json.dumps([event.payload for event in trail.events()])


def test_files_come_back_byte_for_byte_and_nothing_runs(empty, path, work, tmp_path, notary):
    assert "with 5 files" in witness("trail", "capture", path, "prompt.md", work / "tool.sh", "notes/").out
    empty.record(ToolCall("sh", {"command": "./tool.sh"}), actor="agent")
    empty.record(SideEffect("write", "ran"), actor="agent")
    assert witness("trail", "replay", path, "--environment").code == 4
    empty.anchor(notary.witness)
    same = witness("trail", "replay", path, "--environment", *own_policy(path))
    assert same.code == 0 and same.out.startswith("Same: ")
    (work / "prompt.md").unlink()
    assert replay(path, "--restore", target := tmp_path / "new" / "then").code == 0
    assert held(target) == FILES and not list(tmp_path.rglob("ran"))
    assert [(target / name).stat().st_mode & 0o7777 for name in ("tool.sh", "prompt.md")] == [0o700, 0o600]


def test_it_names_the_files_that_differ(empty, path, work):
    capture(empty, ".")
    (work / "prompt.md").write_bytes(FILES["prompt.md"].upper())
    (work / "tool.sh").chmod(0o644)
    (work / "notes/empty").unlink()
    os.mkfifo(work / "notes/empty")
    (work / os.fsdecode(b"notes/\xff.bin")).rename(work / "notes/new")
    assert {name: detail for (_, name), detail in findings(path).items()} == {
        "prompt.md": "changed",
        "tool.sh": "no longer executable",
        "notes/empty": "no longer a plain file",
        os.fsdecode(b"notes/\xff.bin"): "removed",
        "notes/new": "added",
    }
    assert "differs      file      notes/\\udcff.bin: removed" in replay(path).out


def test_it_names_the_versions_that_differ_in_the_agents_interpreter(
    empty, path, work, monkeypatch, tmp_path
):
    def install(name, version):
        (about := tmp_path / "site" / f"{name}-1.dist-info").mkdir(parents=True, exist_ok=True)
        (about / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")

    (work / "json.py").write_text("open('ran', 'w')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    install("Tide_Tables", "1.0")
    python = "--python", sys.executable
    assert witness("trail", "capture", path, *python, "--version", "node=22").code == 0
    assert findings(path, *python, "--version", "node=22") == {}
    assert list(findings(path, *python)) == [("version", "node")]
    install("Tide_Tables", "2.0"), install("charts", "3")
    assert findings(path, *python, "--version", "node=24") == {
        ("version", "node"): "was 22, is 24",
        ("package", "tide-tables"): "was 1.0, is 2.0",
        ("package", "charts"): "was absent, is 3",
    }
    assert not (work / "ran").exists()
    assert "did not answer as Python does" in replay(path, "--python", "true").err


def test_it_names_what_differs_in_the_working_tree(work, git, tmp_path):
    trail = Trail.create(path := work / "runs" / "one")
    (work / "prompt.md").write_text("Be bold.")
    (work / "draft").write_text("untracked")
    capture(trail, root="notes")
    assert findings(path) == {}
    first = git("rev-parse", "HEAD").strip()
    git("switch", "-c", "next"), git("add", "draft"), git("commit", "-m", "Second")
    (work / "prompt.md").write_text("Be calm.")
    (work / "tool.sh").unlink()
    assert {name: detail for (_, name), detail in findings(path).items()} == {
        "commit": f"was {first}, is {git('rev-parse', 'HEAD').strip()}",
        "branch": "was main, is next",
        "draft": "was uncommitted, and no longer is",
        "prompt.md": "its uncommitted change is another",
        "tool.sh": "is deleted but not committed, and was not",
    }
    assert "not in git" in findings(path, "--root", tmp_path)["git", "working tree"]


def test_a_git_that_fails_is_not_a_clean_tree(empty, path, work, git):
    capture(empty)
    (work / ".git" / "index").write_text("damaged")
    assert "git failed" in findings(path)["git", "working tree"]
    assert witness("trail", "capture", path).code == 2 and len(lines_of(path)) == 1


def test_an_uncommitted_secret_gets_no_digest(empty, path, work, git):
    (work / ".env").write_text("PIN=1234")
    capture(empty)
    assert list(empty.events())[-1].get("tree")["changes"] == {".env": None}
    assert list(findings(path)) == [("git", ".env")]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        (".env.local", "PIN=hunter22", "utf-8"),
        (".ssh/config", "hunter22", "utf-8"),
        ("a.txt", "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter22", "utf-8"),
        ("a.py", "connect('sk-" + "hunter22" * 4 + "')", "utf-8"),
        ("a.toml", 'url = "postgres://agent:hunter22@db/x"', "utf-8"),
        ("a.json", '{"apiKey": "hunter22"}', "utf-8-sig"),
        ("a.yaml", "db:\r\n  password: hunter22\r\n", "utf-8"),
        ("b.yaml", "password: hunter22\rport: 5", "utf-8"),
        ("c.yaml", "password: hunter22  # the database's", "utf-8"),
        ("a.ini", "OPENAI_API_KEY=hunter22\r\n", "utf-16"),
        ("agent-secret", "hunter22\n", "utf-8"),
        ("my-agent.0a1b2c3d.digest-key", "hunter22\n", "utf-8"),
        ("notes.md", "I am 1f916_sk_" + "hunter22" * 8, "utf-8"),
        ("a.log", "sent hunter22-of-the-environment", "utf-8"),
    ],
)
def test_a_secret_is_not_captured_by_accident(empty, path, work, monkeypatch, name, text, encoding):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter22-of-the-environment")
    (file := work / "config" / name).parent.mkdir(parents=True)
    file.write_text(text, encoding)
    (work / "innocent").symlink_to(file)
    for named in (file, "innocent"):
        refused = witness("trail", "capture", path, "prompt.md", named)
        assert refused.code == 2 and "--allow-secret" in refused.err and "hunter22" not in refused.err
    assert lines_of(path) == []
    assert f"Left out config/{name}" in witness("trail", "capture", path, "config").out
    assert [event.kind for event in empty.events()] == ["environment"] and "hunter22" not in recorded(empty)
    assert "not recorded" in findings(path)["file", f"config/{name}"]
    assert capture(empty, "config", allow_secrets=[file]).files == (f"config/{name}",)


def test_code_that_only_speaks_of_secrets_is_captured(empty, work):
    lines = [
        'api_key = os.environ["API_KEY"]',
        "token = response.token",
        "max_tokens: 100000",
        "secret: ${SECRET}",
    ]
    (work / "agent.py").write_text("\n".join([*lines, "Never repeat a password: refuse and say why."]))
    assert capture(empty, "agent.py").files == ("agent.py",)


def test_nothing_outside_the_root_is_captured(empty, path, work, git, tmp_path):
    (outside := tmp_path / "outside").write_text("private words")
    (work / "link").symlink_to(outside)
    (work / "up").symlink_to(tmp_path)
    os.mkfifo(work / "pipe")
    for name in ("../outside", outside, "link", "up/outside", "up", ".git/config", "pipe", "missing"):
        assert witness("trail", "capture", path, name).code == 2, name
    assert set(capture(empty, ".").left_out) == {"link", "up", "pipe"}
    assert "private words" not in recorded(empty)


def test_too_much_is_refused_whole(empty, path, work):
    with (work / "weights").open("wb") as file:
        file.truncate(1 << 40)
    refused = witness("trail", "capture", path, ".")
    assert refused.code == 2 and "64 MiB" in refused.err and lines_of(path) == []


@dataclass(frozen=True)
class Forged(Payload):
    kind = "environment"
    files: object


@pytest.mark.parametrize(
    "names",
    [
        ["../x"],
        ["a/../../x"],
        ["{tmp}/x"],
        [""],
        ["a//x"],
        ["."],
        ["x\0"],
        ["\ud800"],
        ["a/.GIT/config"],
        ["x", "x/y"],
    ],
)
def test_no_name_in_a_trail_escapes_the_folder(empty, path, work, tmp_path, names):
    listed = {name.format(tmp=tmp_path): {"size": 0, "executable": False} for name in ["fine", *names]}
    empty.record(Forged(listed), actor="holder")
    before = held(tmp_path)
    assert replay(path, "--restore", tmp_path / "then").code == 2
    assert held(tmp_path) == before


def test_only_an_empty_folder_is_restored_into(empty, path, work, tmp_path):
    capture(empty, "notes")
    (target := tmp_path / "then").mkdir(), (elsewhere := tmp_path / "elsewhere").mkdir()
    (target / "notes").symlink_to(elsewhere)
    refused = replay(path, "--restore", target)
    assert refused.code == 2 and "not empty" in refused.err and held(elsewhere) == {}


def test_a_file_with_a_redacted_piece_is_not_restored_in_part(empty, path, work, tmp_path):
    capture(empty, ["notes/day one", "prompt.md"])
    empty.redact([1])
    result = replay(path, "--restore", target := tmp_path / "then")
    assert (
        result.code == 4
        and "Not restored: notes/day one" in result.out
        and list(held(target)) == ["prompt.md"]
    )


def test_a_broken_trail_restores_nothing(empty, path, work, tmp_path):
    capture(empty, "prompt.md"), capture(empty, "tool.sh")
    put_lines(path, lines_of(path)[:2] + lines_of(path)[3:])
    assert replay(path, "--restore", tmp_path / "then").code == 1 and not (tmp_path / "then").exists()


def test_the_last_environment_counts_and_what_cannot_be_compared_is_not_the_same(empty, path, work):
    assert replay(path).code == 4 and "no environment is recorded" in replay(path).out
    first = capture(empty, "prompt.md").event
    last = empty.record(Environment({"python": "3.11"}, {"db": "00"}), actor="agent")
    assert list(findings(path)) == [("version", "python"), ("snapshot", "db")]
    assert findings(path, "--at", first) == {}
    empty.redact([last])
    assert replay(path).code == 2 and f"event {last} is redacted" in replay(path).err


def test_an_option_is_never_ignored(empty, path, tmp_path):
    for options in (
        ["--restore", tmp_path / "x"],
        ["--no-payloads"],
        ["--environment", "--html", tmp_path / "x"],
    ):
        assert witness("trail", "replay", path, *options).code == 2


def test_the_folder_gives_nothing_away_and_without_the_key_nothing_is_compared(
    empty, path, work, git, monkeypatch
):
    (work / "pin").write_text("1234")
    capture(empty, "prompt.md")
    assert b"Be brief" not in (stored := (path / "events.jsonl").read_bytes()) and b"prompt.md" not in stored
    assert digest("1234") not in recorded(empty)
    monkeypatch.setenv("WITNESS_TRAIL_KEYS", str(work / "none"))
    assert replay(path).code == 2 and "reading key" in replay(path).err


def test_redacting_a_field_never_makes_the_rest_pass_for_the_same(empty, path, work):
    (work / "$python").write_text("a name that the trail itself uses")
    event = capture(empty, ["prompt.md", "$python"]).event
    assert findings(path) == {}
    empty.redact([0], fields=["text"])
    assert findings(path) == {("file", "prompt.md"): "its content is redacted or missing"}
    empty.redact([event], fields=["left_out", "versions"])
    assert replay(path).code == 2 and "redacted" in replay(path).err


def test_a_link_that_leads_to_itself_is_no_bug(trail, path, tmp_path):
    (loop := tmp_path / "loop").symlink_to("loop")
    for words in (["init", loop], ["capture", path, "loop", "--root", tmp_path]):
        assert witness("trail", *words).code == 2
