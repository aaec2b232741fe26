"""`witness store migrate`."""

import sqlite3
from contextlib import closing

import pytest

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.postgres import PASSWORD
from tests.support.witnesses import http
from witness.core.errors import LocalError
from witness.sim.registry import EVENTS
from witness.store import migrate
from witness.store.postgres import PostgresConnection


@pytest.fixture
def alice(witnesses):
    witnesses.registry.grow(3)
    made = witnesses.add()
    assert made("once").code == 0
    return made


def use(node, url):
    node.config.write_text(node.config.read_text().replace("[node]\n", f'[node]\nstore = "{url}"\n'))


def refused(result, words):
    assert result.code == 2
    assert words in result.err
    assert PASSWORD not in result.err


def test_the_whole_witness_moves_and_goes_on(alice, witnesses, postgres, shared, monkeypatch):
    registry = witnesses.registry
    registry.fork("other", at=1)
    registry.grow(2, branch="other")
    registry.show("other")
    assert alice("once").code == 1
    monkeypatch.setattr(migrate, "_PAGE", 2)
    use(alice, shared.url)
    refused(alice("once"), "Run `witness store migrate`")

    counts = alice("store", "migrate", "--json").json["rows"]

    assert counts["evidence"] == 1
    with closing(sqlite3.connect(alice.state / "witness.db")) as old:
        for table, count in counts.items():
            rows = postgres.sql(f"SELECT * FROM {table}", shared.url)
            assert (set(rows), len(rows)) == (set(old.execute(f"SELECT * FROM {table}")), count)
    [incident] = alice("incidents", "--json").json["incidents"]
    assert alice("incidents", "resolve", incident["id"]).code == 0
    registry.show("main")
    registry.grow(1)
    assert alice("once").code == 0
    assert [line["consistency"] for line in alice.lines() if line.get("tree_size") == 4] == [
        "verified from 3"
    ]


def test_the_old_store_signs_no_more_even_under_a_running_daemon(witnesses, postgres, shared):
    log = SimLog()
    log.grow(4)
    witnesses.registry.grow(3)
    alice = witnesses.add(more=f'[[log]]\nvkey = "{log.vkey}"').start()
    assert alice.post("/add-checkpoint", bytes(log.request(0, 2))).status == 200
    wait_for(lambda: EVENTS in alice.sizes())

    moved = alice("store", "migrate", "--to", shared.url)

    assert moved.code == 0
    assert PASSWORD not in moved.out
    assert "the whole URL that you gave to --to, with its user and its options" in moved.out
    assert alice.post("/add-checkpoint", bytes(log.request(2, 4))).status == 503
    assert alice.post("/add-checkpoint", bytes(log.request(2, 2))).status == 503
    assert http(f"{alice.url}/healthz").status == 503
    alice.kill()
    for command in ("once", "status", "init"):
        assert alice(command).code == 2
    refused(alice("once"), "has moved")
    refused(alice("once"), "the whole URL that `witness store migrate` was given")
    refused(alice("store", "migrate", "--to", postgres.empty()), "already moved")
    assert PASSWORD.encode() not in b"".join(path.read_bytes() for path in alice.state.glob("witness.db*"))
    assert postgres.sql("SELECT size FROM logs WHERE name = ''", shared.url) == [(2,)]


def test_it_never_moves_into_another_witness(alice, witnesses, postgres, shared):
    bob = witnesses.add("bob", node=f'store = "{shared.url}"')
    refused(alice("store", "migrate", "--to", shared.url), "already holds a witness")
    assert postgres.sql("SELECT count(*) FROM logs", shared.url) == [(0,)]
    assert (alice("once").code, bob("once").code) == (0, 0)


def test_a_copy_that_differs_is_not_committed(alice, postgres, shared):
    shared.connect()
    postgres.sql(
        """CREATE FUNCTION spoil() RETURNS trigger AS 'BEGIN NEW.size = 1; RETURN NEW; END' LANGUAGE plpgsql;
           CREATE TRIGGER spoil BEFORE INSERT ON logs FOR EACH ROW EXECUTE FUNCTION spoil()""",
        shared.url,
    )
    refused(alice("store", "migrate", "--to", shared.url), "differs from the original")
    assert postgres.sql("SELECT count(*) FROM lines", shared.url) == [(0,)]
    assert alice("once").code == 0


@pytest.mark.parametrize("landed", [False, True])
def test_a_move_that_is_cut_short_can_only_be_finished(alice, postgres, shared, monkeypatch, landed):
    class CutShort(PostgresConnection):
        def commit(self):
            copying = self.rows("SELECT moved_in FROM witness_store") != [(None,)]
            if landed or not copying:
                super().commit()
            if copying:
                raise LocalError("the connection was lost.")

    with monkeypatch.context() as patch:
        patch.setattr(migrate, "PostgresConnection", CutShort)
        refused(alice("store", "migrate", "--to", shared.url), "run this command again")
    refused(alice("once"), "signs no more")
    refused(alice("store", "migrate", "--to", postgres.url("postgres")), "Finish that move")
    use(alice, shared.url)
    refused(alice("once"), "Run `witness store migrate`")

    assert alice("store", "migrate").code == 0
    assert (
        alice("store", "show", "--json").json["logs"]
        == postgres.sql("SELECT count(*) FROM logs", shared.url)[0][0]
        > 0
    )
    assert alice("once").code == 0


def test_it_needs_a_witness_and_a_target(witnesses, postgres):
    empty = witnesses.add(init=False)
    refused(empty("store", "migrate"), "--to URL")
    refused(empty("store", "migrate", "--to", postgres.url()), "nothing to move")
