"""What every part of a node works with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeVar

from witness.config.schema import Config
from witness.core.head import Head
from witness.core.judge import Proof
from witness.evidence.pins import Pins
from witness.incidents.channels import Channel
from witness.keys import Identity
from witness.runtime.jobs import Cue, Workers
from witness.store.store import Store, Tx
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


@dataclass
class Context:
    config: Config
    store: Store
    identity: Identity
    pins: Pins
    clock: Clock
    http: Http
    channels: list[Channel]
    workers: Workers = field(default_factory=Workers)
    provers: dict[str, Prover] = field(default_factory=dict)  # by origin
    listeners: list[Callable[[Cue], None]] = field(default_factory=list)
    daemon: bool = False
    threads: bool = True  # False keeps a simulation on one thread
    # Where only the published files outlive the process, a line leaves only once it is published.
    # This is then the revision up to which that is so. None: every committed line may leave.
    released: int | None = None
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

    async def blocking(self, work: Callable[[], T]) -> T:
        """Run file work off the event loop. If cancelled, it still ends first, so that locks cover it."""
        if not self.threads:
            return work()
        running = asyncio.ensure_future(asyncio.to_thread(work))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.gather(running, return_exceptions=True)
            raise
