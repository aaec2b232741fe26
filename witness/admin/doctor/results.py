"""What one check found."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from enum import StrEnum

AREAS = ("permissions", "key", "clock", "store", "pins", "peers", "publishers", "alerts")
NETWORK = "Check the URL, and this machine's network."


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    UNREACHED = "unreached"  # somebody else did not answer as they should
    FAULT = "fault"  # in our own set-up


@dataclass(frozen=True, slots=True)
class Result:
    area: str
    verdict: Verdict
    detail: str
    remedy: str | None = None


Probe = AsyncIterator[Result]


@dataclass(frozen=True, slots=True)
class Area:
    name: str

    def ok(self, detail: str) -> Result:
        return Result(self.name, Verdict.OK, detail)

    def warning(self, detail: str, remedy: str) -> Result:
        return Result(self.name, Verdict.WARNING, detail, remedy)

    def unreached(self, detail: str, remedy: str) -> Result:
        return Result(self.name, Verdict.UNREACHED, detail, remedy)

    def fault(self, detail: str, remedy: str) -> Result:
        return Result(self.name, Verdict.FAULT, detail, remedy)

    def failure(self, error: Exception, remedy: str = "Correct that, and run this again.") -> Result:
        """A fault from a `LocalError`, whose text goes on to the remedy after its first sentence."""
        detail, _, own_remedy = str(error).partition(". ")
        return self.fault(detail, own_remedy or remedy)


PERMISSIONS, KEY, CLOCK, STORE, PINS, PEERS, PUBLISHERS, ALERTS = map(Area, AREAS)
