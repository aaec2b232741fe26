"""What the store needs from a database. The SQL is shared; a driver adapts only its spelling."""

from collections.abc import Sequence
from typing import Any, Protocol

Row = tuple[Any, ...]


class Connection(Protocol):
    """Used by one thread at a time. Every database failure is raised as `LocalError`."""

    def rows(self, sql: str, values: Sequence[object] = (), /) -> list[Row]: ...

    def change(self, sql: str, values: Sequence[object] = (), /) -> int:
        """Run a statement, and give the number of rows that it changed."""

    def begin(self, *, write: bool) -> None:
        """A reader sees one snapshot. A writer excludes all other writers, in every process."""

    def begin_at_once(self) -> bool:
        """Begin to write if neither that nor any statement has to wait for another party."""

    def commits(self) -> int | None:
        """How many writes it had committed at the last `begin` or `commit`. None: it does not count them."""

    def is_copy(self) -> bool:
        """Whether the database can tell that it is not the one last written. Free, in any transaction."""

    def has_restarted(self) -> bool:
        """Whether its server has started since the last `adopt`, perhaps on files that were put back."""

    def adopt(self) -> None:
        """In a write transaction: from now on this database is no copy."""

    def commit(self) -> None:
        """Returns only when the changes would survive a power cut."""

    def rollback(self) -> None:
        """Never raises."""

    def close(self) -> None: ...
