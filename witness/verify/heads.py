"""The signed heads that a run has seen, and which of them are proved to be prefixes of which."""

from collections import defaultdict

from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.f916.heads import RegistryPin, read_log_name
from witness.verify.forks import ForkFinder
from witness.verify.report import Report


class Heads:
    def __init__(self, report: Report, pin: RegistryPin, *, pinned: bool) -> None:
        self.pin = pin
        self.pinned = pinned
        self.known: dict[tuple[str, int], Head] = {}  # by log and size
        self.forks = ForkFinder(pin, report)
        self._report = report
        self._later: defaultdict[Head, set[Head]] = defaultdict(set)

    @property
    def whose(self) -> str:
        """Every signature line says whose key it used (SPEC section 8)."""
        key = str(self.pin.key)[:12]
        return f"[pinned registry key {key}…]" if self.pinned else f"[UNANCHORED: key {key}… from the file]"

    def expect_key(self, named: object, source: str) -> bool:
        """Whether the key that a file says it is signed with, if it says so, is this run's."""
        if named is None or named == str(self.pin.key):
            return True
        self._report.fail(f"{source} names the registry key {str(named)[:12]}…, not this run's {self.whose}")
        return False

    def open(self, row: Json, source: str) -> Head | None:
        """Verify a head that the run relies on, and report the result."""
        try:
            head = self.pin.open(row)
        except Invalid as error:
            self._report.fail(f"{source}: {error} {self.whose}", _log_of(row))
            return None
        self._report.passed(f"registry signature  {head.log.name} size={head.size} {self.whose}")
        self.compare(head)
        return head

    def compare(self, head: Head) -> None:
        self.known.setdefault((head.log.name, head.size), head)
        self.forks.add(head)

    def link(self, smaller: Head, larger: Head) -> None:
        self._later[smaller].add(larger)

    def extensions(self, head: Head) -> set[Head]:
        """The head itself, and all that are proved to extend it."""
        found, waiting = {head}, [head]
        while waiting:
            new = self._later[waiting.pop()] - found
            found |= new
            waiting += new
        return found

    def holding(self, head: Head, leaves: int) -> set[Head]:
        """The heads that are proved to begin with the same `leaves` leaves as this one."""
        reach = (self.extensions(start) for start in {head, *self.known.values()} if start.size >= leaves)
        return {each for later in reach if head in later for each in later}


def _log_of(row: Json) -> str | None:
    try:
        return read_log_name(row.get("log"))
    except Invalid:
        return None
