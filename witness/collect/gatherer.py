"""What a collector runs, for either kind of log."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any

from witness.collect.status import Outcome


class Gatherer(ABC):
    @abstractmethod
    async def look(self) -> None:
        """Ask the log and every witness once."""

    @abstractmethod
    def loops(self, changed: Callable[[], None]) -> list[Coroutine[Any, Any, None]]:
        """Each goes on asking one party until it is cancelled, so that one that hangs holds up no other."""

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether every party has been asked in this run."""

    @abstractmethod
    async def outcome(self) -> Outcome: ...

    def text_for(self, witness: str) -> bytes | None:
        """The file with another lead, if the log's kind has leads and that is a witness's name or key."""
        return None
