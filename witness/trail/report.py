"""What anchoring achieved, what a check found, and what it left unchecked."""

from dataclasses import asdict, dataclass
from typing import Literal

from witness.core.jsontext import Json
from witness.trail.chain import Fault
from witness.trail.runs import events

CAVEAT = "An intact trail proves neither that a decision was right nor that what was recorded is true."


@dataclass(frozen=True, slots=True)
class Anchoring:
    """One round. The first `size` events are anchored if any witness cosigned."""

    size: int
    root: str
    cosigned: tuple[str, ...]
    failed: tuple[tuple[str, str], ...]  # a witness's name, and the cause


@dataclass(frozen=True, slots=True)
class Standing:
    """One witness. `size` is the largest head that it cosigned and that the events match, at `time`."""

    name: str
    state: Literal["agrees", "disagrees", "not-compared", "not-asked"]
    detail: str
    size: int
    time: str | None


@dataclass(frozen=True, slots=True)
class Report:
    """True in a condition only when it is `proved`."""

    origin: str
    vkey: str
    fault: Fault | None
    own_key: bool  # whether the checker brought it; if not, it is the folder's word
    own_witnesses: bool
    online: bool  # whether the witnesses were to be asked
    events: int = 0  # as far as the chain links
    redacted: int = 0
    anchored: int = 0  # this many events, from the first, match a head that a quorum cosigned
    witnesses: tuple[Standing, ...] = ()
    torn_bytes: int = 0
    partly_redacted: int = 0
    locked: int = 0  # encrypted payloads that the checker has no key for
    closed_by: int | None = None
    incomplete: tuple[str, ...] = ()  # how the trail's own recorders say that it lacks something

    def __bool__(self) -> bool:
        return self.proved

    @property
    def intact(self) -> bool:
        """No fault was found. A trail that its holder made up is intact too: see `proved`."""
        return self.fault is None

    @property
    def covered(self) -> int:
        """This many events, from the first, are anchored under keys that did not come from the folder."""
        return self.anchored if self.intact and self.own_key and self.own_witnesses else 0

    @property
    def compared(self) -> bool:
        """Every witness was asked, and agrees."""
        return {witness.state for witness in self.witnesses} == {"agrees"}

    @property
    def unanswered(self) -> bool:
        """The witnesses were to be asked, and one was not compared, or there is none."""
        return self.online and not self.compared

    @property
    def proved(self) -> bool:
        """Every event is covered, each recording is whole, and the witnesses agree if they were to be asked."""
        return 0 < self.covered == self.events and not self.unanswered and not self.incomplete

    def suffices(self, allow_unanchored: bool, allow_incomplete: bool) -> bool:
        covered = allow_unanchored or 0 < self.covered == self.events
        return covered and (allow_incomplete or not self.incomplete)

    @property
    def confirmed(self) -> bool:
        """Proved, and the witnesses hold no further head: nothing that they cosigned was cut off."""
        return self.proved and self.compared

    @property
    def not_checked(self) -> list[str]:
        gaps = []
        if self.anchored < self.events:
            gaps.append(
                f"Not anchored yet: {events(self.anchored, self.events - 1)}. "
                "Whoever holds the folder can rewrite or drop what is not anchored, unseen."
            )
        if not any(witness.state in ("agrees", "disagrees") for witness in self.witnesses):
            gaps.append(
                "No witness's own record was compared (see --online). A chain rebuilt whole, or a "
                "tail cut off, passes if the heads kept in the folder were removed with it."
            )
        else:
            gaps += [f"{w.name} was not compared." for w in self.witnesses if w.state == "not-compared"]
        if not self.own_key:
            gaps.append(
                "The trail's key came from the folder, so another trail put in its place passes. "
                "Bring your own copy with --key or --policy."
            )
        if self.witnesses and not self.own_witnesses:
            gaps.append(
                "The list of witnesses came from the folder, whose holder can list a witness of their own. "
                "Bring yours with --witness or --policy."
            )
        if self.redacted:
            gaps.append(f"Redacted payloads cannot be read: {self.redacted:,}. A redaction event names each.")
        if self.partly_redacted:
            gaps.append(
                f"Payloads with redacted fields: {self.partly_redacted:,}. A redaction event names each."
            )
        if self.locked:
            gaps.append(
                f"Payloads that were not decrypted, for want of the reading key: {self.locked:,}. "
                "Their ciphertexts were checked, but not that they open."
            )
        return gaps

    def json(self) -> Json:
        unanchored = (
            {"first": self.anchored, "last": self.events - 1} if self.anchored < self.events else None
        )
        return {
            "intact": self.intact,
            "proved": self.proved,
            "confirmed": self.confirmed,
            "covered": self.covered,
            **asdict(self),
            "unanchored": unanchored,
            "not_checked": self.not_checked,
            "caveat": CAVEAT,
        }
