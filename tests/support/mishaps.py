"""Copying and restoring real witnesses, around a fork.

`past_a_fork` has one sign size 3, be copied, and then sign size 5. The registry then shows it the branch
"other", which leaves at 3 and has a good proof from there.
"""

import copy
import json
import sqlite3
import subprocess
from contextlib import closing

from tests.ops.support import clone, git
from tests.support.outside import program
from witness.sim.server import reserved_port

GIT = '[[publish]]\ngit = "origin"\nmin_interval = "1ms"'


NO_MIRROR = "mirror = false"


RESTORES = {
    "replaced": "rm -r $1 && cp -a $0 $1",
    "cp": "cp -a $0/. $1",
    "rsync": "rsync -a --checksum $0/ $1",
    "rsync --delete": "rsync -a --checksum --delete --inplace $0/ $1",
    "tar": "tar -C $0 -c . | tar -C $1 -x",
    "without dot files": "tar -C $0 -c --exclude=.marker --exclude=.git . | tar -C $1 -x",
}


def shell(script, *words):
    program("rsync")
    subprocess.run(["sh", "-ec", script, *map(str, words)], check=True)


def copy_of(node, name="old"):
    shell("cp -a $0 $1", node.folder, place := node.folder.with_name(name))
    return place


def elsewhere(witnesses, node, folder):
    """The same witness, as another host has it in that folder."""
    twin = copy.copy(node)
    twin.folder, twin.process, twin.port = folder, None, witnesses.enter_context(reserved_port())
    for name in ("config", "state", "public", "day_files", "log"):
        setattr(twin, name, folder / getattr(node, name).relative_to(node.folder))
    twin.url = f"http://127.0.0.1:{twin.port}"
    text = twin.config.read_text().replace(f":{node.port}", f":{twin.port}")
    twin.config.write_text(text.replace(f"/for/{node.folder.name}", "/for/twin"))
    witnesses.callback(twin.kill)
    return twin


def with_git(witnesses, remote, **settings):
    node = witnesses.add(registry=NO_MIRROR, **{"more": GIT} | settings)
    clone(remote, node.folder.with_name("clone")).joinpath(".git").rename(node.folder / ".git")
    git(node.folder, "checkout", "README.md")
    return node


def past_a_fork(witnesses, node):
    """Gives last night's copy."""
    registry = witnesses.registry
    registry.grow(3)
    assert node("once").code in (0, 3)
    old = copy_of(node)
    registry.fork("other")
    registry.grow(2)
    registry.grow(4, branch="other")
    assert node("once").code in (0, 3)
    registry.show("other")
    return old


def sizes(lines):
    return [line["tree_size"] for line in lines if "witness_sig" in line]


def published(remote):
    return [*map(json.loads, git(remote, "show", "main:public/registry.example/latest.jsonl").splitlines())]


def once(node):
    found = node("once", "--json").json
    return found["signing"]["fence"], [incident["kind"] for incident in found["incidents"]]


def flip_a_bit(node, seq):
    with closing(sqlite3.connect(node.state / "witness.db")) as db, db:
        [(text,)] = db.execute("SELECT text FROM lines WHERE seq = ?", [seq])
        at = text.index(b'"witness_sig":"') + 20
        spoiled = text[:at] + bytes([text[at] ^ 1]) + text[at + 1 :]
        db.execute("UPDATE lines SET text = ? WHERE seq = ?", [spoiled, seq])
