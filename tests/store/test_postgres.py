"""What can go wrong only with a server between the node and its disk."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.command import wait_for
from tests.support.postgres import PASSWORD
from witness.core.errors import LocalError
from witness.store.pgsession import Address
from witness.store.postgres import PostgresConnection
from witness.store.seat import Seat, members

INSERT = "INSERT INTO named_values VALUES (?, '1', 0)"


def write(db, name):
    db.begin(write=True)
    db.change(INSERT, (name,))
    db.commit()


def stored(postgres, shared):
    return [name for (name,) in postgres.sql("SELECT name FROM named_values ORDER BY 1", shared.url)]


def pid_of(db):
    return db.rows("SELECT pg_backend_pid()")[0][0]


def test_a_lost_connection_is_replaced_between_transactions_and_never_within_one(postgres, shared):
    db = shared.connect()
    postgres.sql(f"SELECT pg_terminate_backend({pid_of(db)}, 60000)")
    write(db, "a")

    db.begin(write=True)
    db.change(INSERT, ("b",))
    postgres.sql(f"SELECT pg_terminate_backend({pid_of(db)}, 60000)")
    for step in (lambda: db.change(INSERT, ("c",)), lambda: db.change(INSERT, ("d",)), db.commit):
        with pytest.raises(LocalError):
            step()
    db.rollback()
    write(db, "e")

    assert stored(postgres, shared) == ["a", "e"]


def test_a_node_that_hangs_with_the_lock_is_thrown_out(postgres, shared):
    alive, hung = shared.connect(), shared.connect(deadline=1.5)
    hung.begin(write=True)
    hung.change(INSERT, ("hung",))

    write(alive, "alive")

    with pytest.raises(LocalError):
        hung.commit()
    assert stored(postgres, shared) == ["alive"]


def test_the_wait_for_another_programs_lock_is_bounded(shared):
    other, db = shared.connect(), shared.connect(deadline=1.5)
    other.begin(write=True)
    with pytest.raises(LocalError, match="Another program is holding it"):
        db.begin(write=True)


def test_the_wait_for_a_server_that_hangs_is_bounded(postgres, shared):
    db = shared.connect(deadline=1.5)
    os.kill(backend := pid_of(db), signal.SIGSTOP)
    try:
        with pytest.raises(LocalError, match="no answer"):
            db.begin(write=False)
        write(db, "later")
    finally:
        os.kill(backend, signal.SIGCONT)
    assert stored(postgres, shared) == ["later"]


def test_a_commit_that_a_hung_server_never_answers_is_not_a_success(shared):
    db = shared.connect(deadline=1.5)
    backend = pid_of(db)
    db.begin(write=True)
    os.kill(backend, signal.SIGSTOP)
    try:
        with pytest.raises(LocalError, match="no answer"):
            db.commit()
    finally:
        os.kill(backend, signal.SIGCONT)


def test_the_deadline_is_for_each_answer_and_not_for_the_connection(shared):
    hung, db = shared.connect(deadline=1.5), shared.connect(deadline=1.5)
    backend, stopped = pid_of(db), pid_of(hung)
    os.kill(stopped, signal.SIGSTOP)
    try:
        with pytest.raises(LocalError, match="no answer"):  # meanwhile `db` is idle for a whole deadline
            hung.begin(write=False)
    finally:
        os.kill(stopped, signal.SIGCONT)
    for _ in range(10):
        db.rows("SELECT pg_sleep(0.2)")
    assert pid_of(db) == backend


def test_a_closed_connection_leaves_no_thread(shared):
    before = set(threading.enumerate())
    shared.connect().close()
    assert set(threading.enumerate()) <= before


def test_a_commit_after_a_swallowed_error_is_not_a_success(shared):
    db = shared.connect()
    db.begin(write=True)
    with pytest.raises(LocalError):
        db.change(INSERT, (None,))
    with pytest.raises(LocalError):
        db.commit()


def test_a_commit_that_no_standby_confirmed_is_not_a_success(postgres, shared):
    db = shared.connect()
    backend = pid_of(db)
    waiting = f"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE pid = {backend} AND wait_event = 'SyncRep'"

    def cancelled(pool):
        """False until the new setting has reached every process of the server."""
        db.begin(write=True)
        commit = pool.submit(db.commit)
        wait_for(lambda: commit.done() or postgres.sql(waiting))
        return commit.exception()

    postgres.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
    try:
        postgres.sql("SELECT pg_reload_conf()")
        with ThreadPoolExecutor(1) as pool:
            assert "did not confirm" in str(wait_for(lambda: cancelled(pool)))
    finally:
        postgres.sql("ALTER SYSTEM RESET synchronous_standby_names")
        postgres.sql("SELECT pg_reload_conf()")


def change(tx):
    tx.values.set(f"at {tx.revisions.next()}", 1)


@pytest.mark.parametrize("seen_by", ["writing", "reading"])
async def test_lost_commits_are_noticed_though_another_node_has_since_taken_a_later_revision(
    postgres, shared, seen_by
):
    ours, theirs = shared.store(), shared.store()
    for _ in range(2):
        await (ours if seen_by == "writing" else theirs).write(change)
    if seen_by == "reading":
        await ours.read(lambda tx: None)
    postgres.sql("UPDATE witness_store SET commits = commits - 2; DELETE FROM named_values", shared.url)

    restarted = shared.store()
    for _ in range(4):  # and for good, though the count is made up
        await restarted.write(change)
        for use in (ours.write, ours.read):
            with pytest.raises(LocalError, match="lost commits"):
                await use(lambda tx: None)


async def test_lost_commits_are_noticed_though_another_node_has_since_made_up_their_count(postgres, shared):
    ours = shared.store()
    await ours.write(change)
    postgres.sql("UPDATE witness_store SET commits = commits - 1; UPDATE revision SET rev = 0", shared.url)
    await shared.store().write(lambda tx: None)

    with pytest.raises(LocalError, match="lost commits"):
        await ours.write(change)


async def test_the_loss_of_one_commit_that_took_no_revision_is_noticed(postgres, shared):
    ours = shared.store()
    await ours.write(lambda tx: tx.values.set("private", 1))
    postgres.sql("UPDATE witness_store SET commits = commits - 1; DELETE FROM named_values", shared.url)

    with pytest.raises(LocalError, match="lost commits"):
        await ours.write(change)


def test_another_programs_tables_are_left_alone(postgres, shared):
    postgres.sql("CREATE TABLE logs (line TEXT)", shared.url)
    with pytest.raises(LocalError, match="another program's"):
        shared.connect()
    tables = postgres.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema", shared.url)
    assert tables == [("logs",)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    postgres.sql("CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1'")
    with pytest.raises(LocalError, match="UTF8"):
        PostgresConnection(Address(postgres.url("latin")))


def test_one_seat_leads_until_it_leaves_or_falls_silent(shared):
    shared.connect()
    address = Address(shared.url)
    with closing(Seat(address, "a")) as a, closing(Seat(address, "b", deadline=1.5)) as b:
        assert (a.beat([]), b.beat(["LINES"])) == ((True, set()), (False, set()))
        assert wait_for(lambda: a.beat(["NEWS"])[1]) == {"LINES"}
        assert [(member.name, member.leads) for member in members(address)] == [("a", True), ("b", False)]

        a.close()
        wait_for(lambda: b.beat([])[0], "b to take over")
        wait_for(lambda: a.beat([])[0], "the server to give up on b")
        with pytest.raises(LocalError):
            b.beat([])
        assert not b.beat([])[0]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://witness:{secret}@127.0.0.1:{closed}/tests",
        "postgresql://witness:wrong-{secret}@127.0.0.1:{port}/tests",
        "postgresql://witness:{secret}@127.0.0.1:{port}/absent",
        "postgresql://127.0.0.1:{port}/tests?user=witness&password=wrong-{secret}",
        "postgresql://127.0.0.1:{port}/tests?user=witness&password=a&{secret}",
        "postgresql://witness:{secret}%zz@127.0.0.1:{port}/tests",
        "postgresql://witness:{secret}%ff@127.0.0.1:{port}/tests",
        "postgresql://witness:{secret}@[::1/tests",
        "postgresql://witness:{secret}@127.0.0.1:{port}/tests?connect_timeout=soon",
        "mysql://witness:{secret}@127.0.0.1:{port}/tests",
        "host=127.0.0.1 port={port} password={secret}",
    ],
)
def test_no_error_shows_the_password(postgres, witnesses, port, url):
    url = url.format(secret=PASSWORD, port=postgres.port, closed=port)
    node = witnesses.add(node=f'store = "{url}"', init=False)
    for command in (["init"], ["store", "migrate"]):
        result = node(*command)
        assert result.code == 2, result.err
        assert PASSWORD not in result.out + result.err


@pytest.mark.parametrize("rest", ["u:a@SECRET@127.0.0.1/db", "u:a/SECRET@127.0.0.1/db", "u:SECRET/db"])
def test_a_password_that_libpq_would_take_for_the_address_is_refused(rest):
    with pytest.raises(LocalError, match="%40") as refusal:
        Address(f"postgresql://{rest}")
    assert "SECRET" not in str(refusal.value)


def test_without_psycopg_the_error_names_the_extra(postgres, witnesses, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "witness.store.pgsession")
    result = witnesses.add(node=f'store = "{postgres.url()}"', init=False)("init")
    assert result.code == 2
    assert "pip install '.[postgres]'" in result.err
