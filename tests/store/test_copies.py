"""Whether a database is the very one that was last written, as seen by an owner with no other privilege."""

from contextlib import closing, contextmanager

import pytest

from tests.support.postgres import Postgres
from witness.store.pgsession import Address
from witness.store.postgres import PostgresConnection


@pytest.fixture(scope="module")
def primary():
    """Not the shared server, which other tests have made large."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module")
def owned(primary):
    return primary.owned()


@pytest.fixture
def url(primary, owned):
    primary.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", owned)
    assert not write(owned)
    return owned


@contextmanager
def transaction(url, *, write):
    with closing(PostgresConnection(Address(url))) as db:
        db.begin(write=write)
        yield db
        db.commit()


def read(url):
    with transaction(url, write=False) as db:
        return db.is_copy()


def write(url):
    with transaction(url, write=True) as db:
        return db.is_copy()


def assert_copy_until_adopted(url):
    assert [read(url), write(url), write(url), read(url)] == [True] * 4
    with transaction(url, write=True) as db:
        db.adopt()
        assert not db.is_copy()
    assert [read(url), write(url)] == [False] * 2


def test_a_new_store_is_no_copy(database):
    db = database.connect()
    for writing in (False, True):
        db.begin(write=writing)
        assert not db.is_copy()
        db.rollback()
    db.begin(write=True)
    db.adopt()
    db.commit()


def test_a_crash_a_vacuum_and_a_reconnect_make_no_copy(primary, url):
    with closing(PostgresConnection(Address(url))) as db:
        primary.sql("VACUUM FULL witness_store", url)
        primary.crash()
        primary.start()
        db.begin(write=False)
        assert not db.is_copy()
    assert not write(url)


def test_a_dump_restored_in_the_same_place_is_a_copy(primary, url):
    restore = primary.dump(url)
    assert not write(url)
    restore()
    assert_copy_until_adopted(url)


def test_a_database_made_from_ours_as_a_template_is_a_copy(primary, url):
    name = url.rpartition("/")[2]
    primary.sql(f"CREATE DATABASE twin TEMPLATE {name} OWNER {name}")
    assert_copy_until_adopted(url.removesuffix(name) + "twin")
    assert not write(url)


def test_an_adoption_that_is_rolled_back_leaves_a_copy(primary, url):
    primary.dump(url)()
    with closing(PostgresConnection(Address(url))) as db:
        db.begin(write=True)
        db.adopt()
        db.rollback()
        db.begin(write=False)
        assert db.is_copy()


def test_a_promoted_synchronous_standby_is_no_copy_but_a_recovery_of_the_same_rows_is(primary, url):
    with primary.standby(synchronous=True) as standby:
        write(url)
        with primary.recovered() as recovered:
            assert_copy_until_adopted(recovered.here(url))
        standby.promote()
        assert [step(standby.here(url)) for step in (read, write, write)] == [False] * 3


def test_a_promoted_asynchronous_standby_is_a_copy(primary, url):
    with primary.standby(synchronous=False) as standby:
        write(url)
        standby.catch_up(primary)
        standby.promote()
        assert_copy_until_adopted(standby.here(url))


def test_a_standby_is_synchronous_only_if_commits_wait_for_all_of_them(primary, url):
    def counts(setting):
        with primary.waiting_for(setting), closing(PostgresConnection(Address(url))) as db:
            db.begin(write=True)
            return db.rows("SELECT synchronous FROM witness_store") == [(True,)]

    with primary.standby(synchronous=False, name="a"):
        for setting in ("a", '"A"', "*", "1 (a)", "FIRST 1 (a)", "any 1(*)", "ANY 2 (a, b2)"):
            assert counts(setting), setting
        for setting in ("", "b", "a, b", "a, b2", "FIRST 1 (a, b)", "ANY 1 (a, b)", "2 (b, c)"):
            assert not counts(setting), setting
        with primary.standby(synchronous=False, name="b") as second:
            assert counts("FIRST 2 (a, b)")
            assert counts("ANY 2 (*)")
            assert not counts("*")
            with primary.waiting_for("a"):
                write(url)
            second.catch_up(primary)
            second.promote()
            assert read(second.here(url))


def test_a_database_of_the_first_release_is_the_very_one_from_when_it_is_opened(primary, url):
    columns = ("place", "timeline", "written_at", "synchronous", "is_copy", "restarted")
    primary.sql(f"ALTER TABLE witness_store {', '.join(f'DROP {name}' for name in columns)}", url)
    assert not read(url)
    primary.dump(url)()
    assert read(url)
