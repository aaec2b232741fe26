"""A log's signed statement of its size and root, in either dialect."""

from dataclasses import dataclass, field
from typing import NamedTuple


class LogId(NamedTuple):
    """A registry's origin and one of its logs, or a C2SP origin with an empty name."""

    origin: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.origin}/{self.name}" if self.name else self.origin

    @property
    def names(self) -> tuple[str | None, str]:
        """The registry and the log, as reports name them. A C2SP log has no registry."""
        return (self.origin, self.name) if self.name else (None, self.origin)

    def json(self) -> dict[str, str | None]:
        return dict(zip(("registry", "log"), self.names, strict=True))


@dataclass(frozen=True, slots=True)
class Stamp:
    """The signature of a 1F916 JSON head."""

    created_at: int
    sig: str


@dataclass(frozen=True, slots=True)
class Note:
    """A C2SP signed note, cut down to the signature lines that verified."""

    text: str


@dataclass(frozen=True, slots=True)
class Head:
    """A head whose signature verified under a pinned key. Only the dialects and the store make one.

    Two heads are equal when they say the same thing, whichever form each was signed in.
    """

    log: LogId
    size: int
    root: bytes
    signed: Stamp | Note = field(compare=False)

    def __str__(self) -> str:
        return f"size {self.size}, root {self.root.hex()[:12]}"
