"""A store of version 1, with the rows that release 0.1.0 left, on either database.

It signed four lines, cosigned one C2SP head, and then found a fork, of which it wrote two more lines.
"""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.sim.nodes import key_of
from tests.support.dayfiles import checked_chain
from tests.support.postgres import server
from witness.config.load import load
from witness.core.custody import Custody, Provenance
from witness.core.head import LogId
from witness.f916.heads import head_row
from witness.keys import create_key
from witness.sim.registry import CHECKPOINT, EVENTS, LEDGER, answer
from witness.store import schema
from witness.store.store import Tx
from witness.store.table import HEAD, head_from
from witness.system.http import Response

RELEASE = Path(__file__).parents[1] / "releases" / "0.1.0"
ORIGIN, NOTED = "https://registry.example", LogId("log.example/tree")
KEY = str(key_of("alice").public_key)
THIRD_LINE = 1790086400000000  # its revision. `identity_events` grew from 3 to 5 after it


def released(sql):
    with closing(sqlite3.connect(f"{(RELEASE / 'state/witness.db').as_uri()}?immutable=1", uri=True)) as db:
        return db.execute(sql).fetchall()


def released_rows():
    tables = [name for (name,) in released("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {table: released(f"SELECT * FROM {table}") for table in tables}


def build(database, **values):
    """`values` are more named values."""
    rows = released_rows()
    rows["named_values"] += [(name, json.dumps(value), 0) for name, value in values.items()]
    if database.url:
        import psycopg

        types = {"TEXT": 'TEXT COLLATE "C"', "BLOB": "BYTEA", "INTEGER": "BIGINT"}
        db, place = psycopg.connect(database.url), "%s"
        statements = [
            "CREATE TABLE witness_store (version INTEGER NOT NULL, commits BIGINT NOT NULL, moved_in TEXT)",
            "INSERT INTO witness_store VALUES (1, 20, NULL)",
            *(re.sub("|".join(types), lambda word: types[word[0]], sql) for sql in schema.MIGRATIONS[0]),
        ]
    else:
        db, place = sqlite3.connect(database.path), "?"
        statements = ["PRAGMA application_id = 129302", "PRAGMA user_version = 1", *schema.MIGRATIONS[0]]
    with closing(db):
        for statement in (*statements, "DELETE FROM revision"):
            db.execute(statement)
        for table, content in rows.items():
            for row in content:
                db.execute(f"INSERT INTO {table} VALUES ({', '.join([place] * len(row))})", row)
        db.commit()


def upgraded(database, **values):
    build(database, **values)
    db = database.connect()
    db.begin(write=True)
    return Tx(db, 0)


def marks(tx):
    return {state.head.log.name: state.head.size for state in tx.marks.after(-1)}


@pytest.mark.parametrize("values", [{}, {"released": None}], ids=["plain", "with nothing held any more"])
def test_every_row_is_kept_and_every_log_gets_its_mark(database, values):
    tx, before = upgraded(database, **values), released_rows()

    for table in ("revision", "heads", "questions", "views", "days", "incidents", "evidence", "outbox"):
        assert set(tx.db.rows(f"SELECT * FROM {table}")) == set(before[table]), table
    assert set(tx.db.rows("SELECT * FROM latest_lines")) == set(before["tips"])
    assert set(tx.db.rows("SELECT * FROM lines")) == {(*row[:-1], 0) for row in before["lines"]}
    assert set(tx.db.rows("SELECT * FROM logs")) == {(*row[:-2], row[-1]) for row in before["logs"]}
    kept = {row for row in before["named_values"] if row[0] != "witness_key"}
    assert set(tx.db.rows("SELECT * FROM named_values")) == kept

    assert tx.custody.get() == Custody(KEY, Provenance.UPGRADED)
    assert (marks(tx), set(tx.marks.after(-1))) == ({EVENTS: 5, LEDGER: 2, "": 4}, set(tx.logs.all()))
    assert [tx.marks.cosigned(NOTED)] == released("SELECT cosigned, 0 FROM logs WHERE name = ''")
    assert not tx.db.is_copy()


def test_what_was_held_back_is_still_held_and_has_no_mark(database):
    tx = upgraded(database, released=THIRD_LINE, **{"grown-held-back": THIRD_LINE + 3})
    assert [line.seq for line in tx.lines.held(ORIGIN)] == [4, 5, 6]
    assert marks(tx).get(EVENTS, 3) == 3
    assert [(state.head.log.name, state.head.size) for state in tx.marks.unmarked()] == [(EVENTS, 5)]
    assert tx.values.get("released") is tx.values.get("grown-held-back") is None


def test_a_cosigned_head_has_its_mark_whatever_was_held_back(database):
    tx = upgraded(database, released=0)
    assert (marks(tx), len(tx.lines.held(ORIGIN))) == ({"": 4}, 6)


def test_a_store_that_was_nobodys_gets_no_owner(database):
    build(database)
    sql = "DELETE FROM named_values WHERE name = 'witness_key'"
    if database.url:
        server().sql(sql, database.url)
    else:
        with closing(sqlite3.connect(database.path, isolation_level=None)) as db:
            db.execute(sql)
    db = database.connect()
    db.begin(write=False)
    assert Tx(db, 0).custody.find() is None


class Upgraded:
    """The release's folder around such a store. Its registry shows the heads that were signed last."""

    def __init__(self, witnesses, database, *, node="", more="", **values):
        registry, self.alerts = witnesses.registry, []
        registry.key = key_of("registry")
        heads = [head_row(head_from(row)) for row in released(f"SELECT {HEAD} FROM logs WHERE name != ''")]
        registry.faults[CHECKPOINT] = lambda *_: answer({"checkpoints": heads})
        [vkey] = re.findall(r"vkey = .*", (RELEASE / "witness.toml").read_text())
        self.node = witnesses.add(
            node=f'store = "{database.url}"' if database.url else node,
            registry="mirror = false",
            more=f'[[log]]\n{vkey}\n[[alert]]\nwebhook = "{witnesses.serve(self._alert)}"\n{more}',
            init=False,
        )
        shutil.copytree(RELEASE / "public", self.node.public)
        self.node.state.mkdir(mode=0o700)
        create_key(load(self.node.config), key_of("alice"))
        database.path = self.node.state / "witness.db"
        build(database, **values)

    async def _alert(self, request):
        self.alerts.append(json.loads(request.body)["kind"])
        return Response(204)

    def status(self):
        return self.node("status", "--json").json

    def resolve(self):
        [fork] = [each for each in self.status()["incidents"] if each["kind"] == "split-view"]
        result = self.node("incidents", "resolve", fork["id"])
        assert result.code == 0, result.err

    def chain(self):
        return checked_chain(self.node.day_files)

    def signed_since(self):
        """The sizes that it has countersigned, in lines that follow those of the release."""
        chain = self.chain()
        assert chain[:6] == checked_chain(RELEASE / "public" / "registry.example")
        return sorted(line["tree_size"] for line in chain[6:] if line["status"] == "countersigned")

    def goes_on(self):
        assert (self.node("once").code, self.signed_since()) == (0, [2, 5])


def test_an_upgraded_node_stays_halted_and_then_goes_on_with_no_adoption(witnesses, database):
    old = Upgraded(witnesses, database)
    assert (old.node("once").code, old.status()["signing"]["fence"]) == (1, "open")
    assert (old.signed_since(), old.alerts) == ([], ["split-view"])
    old.resolve()
    old.goes_on()


def test_from_its_first_round_an_upgraded_store_can_be_lost(witnesses, database):
    old = Upgraded(witnesses, database)
    assert old.node("once").code == 1
    server().lose(database.url) if database.url else database.path.unlink()
    assert (old.node("once").code, old.status()["signing"]["fence"]) == (1, "open")
    old.resolve()
    old.goes_on()


def test_a_store_of_version_1_put_back_beside_newer_files_is_brought_level(witnesses, database):
    old = Upgraded(witnesses, database)
    old.resolve()
    old.goes_on()
    chain = old.chain()
    server().lose(database.url) if database.url else database.path.unlink()
    build(database)
    assert (old.node("once").code, old.chain()) == (0, chain)


def test_held_lines_leave_only_once_the_publisher_has_taken_them(witnesses, local, tmp_path):
    ready, copy = tmp_path / "ready", tmp_path / "copy"
    command = json.dumps(["sh", "-c", f'test -e {ready} && cp -r "$WITNESS_PUBLIC_DIR/." {copy}'])
    more = f"[[publish]]\ncommand = {command}"
    old = Upgraded(witnesses, local, node="publish_first = true", more=more, released=THIRD_LINE)

    old.node.start()
    assert [line["seq"] for line in old.node.get("/v1/countersignatures")["lines"]] == [1, 2, 3]
    assert old.node.stop() == 0
    assert old.status()["registries"][0]["held_lines"] >= 3

    ready.touch()
    assert old.node("once").code == 1
    assert old.status()["registries"][0]["held_lines"] == 0
    assert checked_chain(copy / "registry.example") == old.chain()
    assert old.signed_since() == []


def test_a_store_that_knew_of_another_signer_stays_stopped_until_it_is_adopted(witnesses, database):
    old = Upgraded(witnesses, database, outrun=True, released=THIRD_LINE)
    old.resolve()
    assert old.node("once").code != 0
    signing = old.status()["signing"]
    assert signing["fence"] == "stopped" and "witness store adopt" in signing["why"]
    assert (len(old.chain()), "signing-stopped" in old.alerts) == (6, True)

    assert old.node("store", "adopt", "--json").json["adopted"]
    old.goes_on()
