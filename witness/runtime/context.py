"""What every part of a node works with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

from witness.config.schema import Config
from witness.core.findings import Level
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.core.judge import Proof
from witness.evidence.pins import Pins
from witness.keys import PublicIdentity
from witness.runtime.jobs import Cue, Workers
from witness.signer.signer import Signer
from witness.store.store import Store, Tx
from witness.system.blocking import Blocking
from witness.system.clock import Clock
from witness.system.http import Http

T = TypeVar("T")


class Prover(Protocol):
    """Where the proofs of one origin come from. Nothing that it gives is trusted."""

    @property
    def reachable(self) -> bool:
        """Whether its last poll was answered."""

    @property
    def polled_at(self) -> int:
        """When that poll began."""

    def local_proof(self, size: int, larger: Head) -> Proof | None:
        """At once, and with no request."""

    async def fetch_proof(self, smaller: Head, larger: Head, *, spare: bool = False) -> Proof:
        """Raises `Outage` for no proof, and `Invalid` for a malformed one."""


class AlertChannel(Protocol):
    name: str
    min_level: Level
    is_ping: bool

    def prepare(self) -> None: ...

    async def send(self, alert: Json) -> None: ...


@dataclass
class Context:
    config: Config
    store: Store
    identity: PublicIdentity
    signer: Signer
    pins: Pins
    clock: Clock
    http: Http
    channels: Sequence[AlertChannel]
    blocking: Blocking  # runs file work
    workers: Workers = field(default_factory=Workers)
    provers: dict[str, Prover] = field(default_factory=dict)  # by origin
    listeners: list[Callable[[Cue], None]] = field(default_factory=list)
    # Urgent alerts whose transaction has not committed, by channel and title.
    uncommitted_alerts: dict[tuple[str, str], Json] = field(default_factory=dict)
    daemon: bool = False
    threads: bool = True  # False keeps a simulation on one thread
    _parts: dict[object, Any] = field(default_factory=dict)

    def part(self, kind: Callable[["Context"], T]) -> T:
        """The node's one instance of `kind`, made when it is first asked for."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: T = self._parts[kind]
        return part

    def cue(self, cue: Cue, tx: Tx | None = None) -> None:
        """Wake the jobs that act on `cue`: now, or once `tx` has committed."""
        if tx:
            tx.after_commit(partial(self.cue, cue))
        else:
            for listener in self.listeners:
                listener(cue)
