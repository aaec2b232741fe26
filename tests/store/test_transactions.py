"""What `Store` promises, on both databases."""

import asyncio
import threading

import pytest

from tests.sim.tlog import SimLog
from witness.core.errors import LocalError
from witness.store import schema
from witness.store.logs import LogState


class Commits:
    """A connection whose commits are counted, and can be made to fail before or after they land."""

    def __init__(self, db):
        self._db = db
        self.count = 0
        self.fail = None

    def __getattr__(self, name):
        return getattr(self._db, name)

    def commit(self):
        fail, self.fail = self.fail, None
        if fail != "before":
            self._db.commit()
            self.count += 1
        if fail:
            raise LocalError("the disk is gone")


def put(name):
    return lambda tx: tx.values.set(name, 1)


async def names(store):
    return [*await store.read(lambda tx: tx.values.under(""))]


@pytest.fixture
def log():
    made = SimLog()
    made.grow(4)
    made.fork("other", at=2)
    made.grow(2, "other")
    return made


async def test_a_log_moves_only_from_the_head_at_which_it_stands(database, log):
    store = database.store()

    async def advance(last, new):
        return await store.write(lambda tx: tx.logs.advance(last, LogState(new, None, 0)))

    assert not await advance(log.head(1), log.head(2))
    assert await advance(None, log.head(3))
    assert not await advance(None, log.head(4))
    assert not await advance(log.head(2), log.head(4))
    assert not await advance(log.head(3, "other"), log.head(4, "other"))
    assert await advance(log.head(3), log.head(4))
    assert (await store.read(lambda tx: tx.logs.get(log.pin.log))).head == log.head(4)


async def test_of_two_processes_that_read_the_same_head_one_wins(database, log):
    stores, both_have_read = (database.store(), database.store()), asyncio.Barrier(2)
    await stores[0].write(lambda tx: tx.logs.advance(None, LogState(log.head(2), None, 0)))

    async def race(store, offered):
        last = await store.read(lambda tx: tx.logs.get(log.pin.log))
        await both_have_read.wait()
        return await store.write(lambda tx: tx.logs.advance(last.head, LogState(offered, None, 0)))

    offers = log.head(4), log.head(4, "other")
    won = await asyncio.gather(*map(race, stores, offers))

    assert sorted(won) == [False, True]
    assert (await stores[1].read(lambda tx: tx.logs.get(log.pin.log))).head == offers[won.index(True)]


async def test_writers_in_different_processes_lose_no_update(database):
    async def add(store):
        for _ in range(25):
            await store.write(lambda tx: tx.values.set("sum", tx.values.get("sum", 0) + 1, public=True))

    stores = [database.store() for _ in range(3)]
    await asyncio.gather(*map(add, stores))
    assert await stores[0].read(lambda tx: tx.values.get("sum")) == 75


async def test_a_reader_sees_one_snapshot_and_holds_up_no_writer(database):
    store, other = database.store(), database.connect()

    def read_twice(tx):
        before = tx.values.get("late")
        other.begin(write=True)
        other.change("INSERT INTO named_values VALUES ('late', '1', 0)")
        other.commit()
        return before, tx.values.get("late")

    assert await store.read(read_twice) == (None, None)
    assert await names(store) == ["late"]


async def test_many_writes_share_one_commit_and_none_is_answered_before_it(database):
    writer = Commits(database.connect())
    store = database.store(writer)

    async def write(number):
        await store.write(put(f"{number:03}"))
        return writer.count

    assert await asyncio.gather(*map(write, range(100))) == [1] * 100
    assert len(await names(store)) == 100


@pytest.mark.parametrize("error", [ZeroDivisionError, LocalError])
async def test_one_callers_error_does_not_spoil_the_batch(database, error):
    store, effects = database.store(), []

    def work(name, tx):
        tx.values.set(name, 1)
        tx.after_commit(lambda: effects.append(name))
        if name == "b":
            return tx.db.change("INSERT INTO revision VALUES (NULL)") if error is LocalError else 1 / 0
        return name

    writes = [store.write(lambda tx, name=name: work(name, tx)) for name in "abc"]
    first, second, third = await asyncio.gather(*writes, return_exceptions=True)

    assert (first, type(second), third) == ("a", error, "c")
    assert await names(store) == effects == ["a", "c"]


@pytest.mark.parametrize(("when", "left"), [("before", ["c"]), ("after", ["a", "b", "c"])])
async def test_a_failed_commit_answers_nobody_and_the_store_goes_on(database, when, left):
    writer = Commits(database.connect())
    store, effects, writer.fail = database.store(writer), [], when

    works = (put("a"), put("b"), lambda tx: tx.after_commit(lambda: effects.append("ran")))
    results = await asyncio.gather(*map(store.write, works), return_exceptions=True)
    await store.write(put("c"))

    assert [type(result) for result in results] == [LocalError] * 3
    assert (await names(store), effects) == (left, [])


async def test_revisions_grow_across_processes_whatever_the_clock_does(database):
    one, other = database.store(), database.store()
    first = await one.write(lambda tx: tx.revisions.next())
    database.clock.jump(-3600)
    assert await other.write(lambda tx: tx.revisions.next()) == first + 1


def test_processes_that_start_together_make_the_tables_once(database):
    threads = [threading.Thread(target=database.connect) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [db.rows("SELECT rev FROM revision") for db in database.opened] == [[(0,)]] * 4


def upgrade(database, monkeypatch, *statements):
    """Open the store as a later release would."""
    with monkeypatch.context() as later:
        later.setattr(schema, "MIGRATIONS", (*schema.MIGRATIONS, statements))
        later.setattr(schema, "VERSION", schema.VERSION + 1)
        return database.connect()


async def test_an_upgrade_keeps_the_rows_and_then_older_releases_are_refused(database, monkeypatch):
    running = database.store()
    await running.write(put("kept"))
    newer = upgrade(database, monkeypatch, "ALTER TABLE named_values ADD COLUMN more BLOB")

    with pytest.raises(LocalError, match="newer release"):
        database.connect()
    with pytest.raises(LocalError, match="newer release"):
        await running.write(put("late"))
    assert newer.rows("SELECT name, more FROM named_values") == [("kept", None)]


async def test_an_upgrade_that_fails_changes_nothing(database, monkeypatch):
    await database.store().write(put("kept"))
    with pytest.raises(LocalError):
        upgrade(database, monkeypatch, "DELETE FROM named_values", "ALTER TABLE absent ADD COLUMN more BLOB")
    assert await names(database.store()) == ["kept"]
