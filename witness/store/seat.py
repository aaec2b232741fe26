"""A node's seat among those that share a database: whether it leads, and word to and from the others.

The lead is a lock that lasts as long as one connection. The server frees it at once when the node's process
ends, and after a third of the deadline when the node falls silent. No clocks are compared.
"""

from collections.abc import Collection
from dataclasses import dataclass

from witness.store import schema
from witness.store.pgsession import DEADLINE, Address, Session, ask
from witness.store.postgres import LOCKS

_PREFIX = "witness-node at "
_TABLE = "'witness_store'::regclass::oid"  # tells apart witnesses in different schemas of one database


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    leads: bool
    since: int


class Seat:
    """Used by one thread at a time."""

    def __init__(self, address: Address, name: str, deadline: float = DEADLINE) -> None:
        self._session = Session(address, deadline, _PREFIX + name)
        self._channel = ""
        self._leads = False

    def beat(self, words: Collection[str]) -> tuple[bool, set[str]]:
        """Say `words` to the others. Gives whether we lead, and what they have said since the last beat."""
        session = self._session
        try:
            if not session.is_connected:
                self._sit_down()
            [(version,)] = session.rows("SELECT version FROM witness_store")
            schema.upgrade_from(version, str(session.address))  # a node that is too old must make way
            if not self._leads:
                [(self._leads,)] = session.rows(f"SELECT pg_try_advisory_lock({LOCKS}, {_TABLE}::int)")
            for word in words:
                session.rows("SELECT pg_notify(?, ?)", (self._channel, word))
            return self._leads, session.heard()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._leads = False
        self._session.close()

    def _sit_down(self) -> None:
        silence = round(self._session.deadline * 1000 / 3)
        [(table,)] = self._session.start(f"SET idle_session_timeout = {silence}; SELECT {_TABLE}")
        self._channel = f"witness_{table}"
        self._session.listen(self._channel)
        self._session.rows(f"SELECT pg_advisory_lock_shared({LOCKS + 1}, {_TABLE}::int)")


def members(address: Address) -> list[Member]:
    """The nodes that are running, the leader first."""
    sql = f"""SELECT application_name, bool_or(classid = {LOCKS}),
                     coalesce(round(extract(epoch FROM backend_start) * 1000), 0)
              FROM pg_locks JOIN pg_stat_activity USING (pid)
              WHERE locktype = 'advisory' AND objid = {_TABLE} AND datname = current_database()
              GROUP BY pid, application_name, backend_start ORDER BY 2 DESC, 1"""
    return [Member(name.removeprefix(_PREFIX), *rest) for name, *rest in ask(address, sql)]
