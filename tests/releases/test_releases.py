"""What each release stored still opens, whole. A folder here is never written again.

Each holds a witness that signed two days of a registry and one C2SP head, and then found a fork.
The trail of each format is in `tests/trail`.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.sim.nodes import key_of
from tests.support.command import witness
from tests.support.dayfiles import checked_chain
from witness.config.load import load
from witness.keys import create_key

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/witness.toml"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    copy = shutil.copytree(request.param, tmp_path / "witness")
    create_key(load(copy / "witness.toml"), key_of("alice"))
    return copy


def run(folder, *arguments):
    return witness("--config", folder / "witness.toml", *arguments)


@pytest.mark.parametrize("lost", [None, "public", "state/witness.db"])
def test_the_store_and_the_published_files_each_give_the_whole_witness(folder, lost):
    day_files = folder / "public" / "registry.example"
    published = checked_chain(day_files)
    if lost:
        (shutil.rmtree if lost == "public" else Path.unlink)(folder / lost)
    status = run(folder, "status", "--json").json
    sizes = {log["log"]: log["tree_size"] for log in status["logs"]}
    assert sizes == {"identity_events": 5, "ledger": 2, "log.example/tree": 4}
    [incident] = status["incidents"]
    assert (incident["kind"], len(incident["evidence"]), status["alerts_owed"]) == (
        "split-view",
        1,
        {"webhook-1": 1},
    )
    assert run(folder, "incidents", "resolve", incident["id"]).code == 0
    # Files of the first release cannot show that they are the newest, and its store is believed.
    stopped = lost == "state/witness.db"
    assert run(folder, "store", "adopt", "--json").json["adopted"] == stopped
    assert run(folder, "status", "--json").json["signing"]["fence"] == "open"
    assert checked_chain(day_files) == published


def test_the_evidence_file_still_proves_its_fork(folder):
    assert (
        witness("evidence", "verify", folder / "evidence.json", "--key", key_of("registry").public_key).code
        == 0
    )


def test_a_store_from_a_newer_release_is_refused_untouched(folder):
    store = folder / "state" / "witness.db"
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 1000")
    before, result = store.read_bytes(), run(folder, "status")
    assert (result.code, "newer release" in result.err, store.read_bytes() == before) == (2, True, True)


def test_a_backup_from_before_the_upgrade_is_a_copy_like_any(folder):
    before = shutil.copytree(folder, folder.with_name("before"))
    assert not run(folder, "store", "adopt", "--json").json["adopted"]
    shutil.copytree(before, folder, dirs_exist_ok=True)
    (folder / "public" / "journal.jsonl").unlink()  # which that release had not, and which would settle it
    assert run(folder, "status", "--json").json["signing"]["fence"] == "stopped"
