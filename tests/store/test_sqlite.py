import sqlite3
from contextlib import closing

import pytest

from witness.core.errors import LocalError


def run(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


def foreign(local):
    run(local.path, "CREATE TABLE recipes (name TEXT)")


def newer(local):
    local.connect().close()
    run(local.path, "PRAGMA user_version = 99")


def text(local):
    local.path.write_text("404: Not Found\n" * 100)


def cut(local):
    local.connect().close()
    local.path.write_bytes(local.path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [(foreign, "another program's"), (newer, "newer release"), (text, "aside"), (cut, "aside")],
)
def test_a_file_that_is_not_our_store_is_refused_untouched(local, spoil, words):
    spoil(local)
    before = local.path.read_bytes()
    with pytest.raises(LocalError, match=words):
        local.connect()
    assert local.path.read_bytes() == before


def test_every_commit_is_synced(local):
    assert local.connect().rows("PRAGMA synchronous") == [(2,)]
