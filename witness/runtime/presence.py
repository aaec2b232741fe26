"""When the node last ran, and when it did not. A node that has stopped cannot say so itself."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from witness.config.schema import Config
from witness.store.store import Tx
from witness.system import files
from witness.system.clock import DAY

DAEMON_SILENCE = 180_000  # a daemon beats at least once a minute

_VALUE = "presence"
_REMEMBERED = 8 * DAY
_MOST_ABSENCES = 200


class Presence(msgspec.Struct, frozen=True):
    daemon_at: int | None = None
    round_at: int | None = None  # of `witness once`
    absences: tuple[tuple[int, int], ...] = ()

    @property
    def last_at(self) -> int | None:
        return max(filter(None, (self.daemon_at, self.round_at)), default=None)

    def is_absent(self, config: Config, now: int) -> bool:
        """Whether it has run, and should have run again by now. Nothing says how often cron starts a round."""
        if self.last_at is None:
            return False
        poll = max([0.0, *(entry.poll for entry in config.registry), *(e.poll for e in config.log if e.url)])
        allowed = DAEMON_SILENCE if self.last_at == self.daemon_at else (config.node.patience + poll) * 1000
        return abs(now - self.last_at) > allowed  # a time ahead of the clock shows nothing either


def presence(tx: Tx) -> Presence:
    return msgspec.convert(tx.values.get(_VALUE, {}), Presence)


def beat(config: Config, tx: Tx, *, daemon: bool) -> None:
    known = presence(tx)
    absences = [absence for absence in known.absences if absence[1] > tx.now - _REMEMBERED]
    if known.last_at and known.last_at < tx.now and known.is_absent(config, tx.now):
        absences.append((known.last_at, tx.now))
    daemon_at, round_at = (at if at and at <= tx.now else None for at in (known.daemon_at, known.round_at))
    now = Presence(tx.now, round_at) if daemon else Presence(daemon_at, tx.now)
    tx.values.set(_VALUE, msgspec.to_builtins(replace(now, absences=tuple(absences[-_MOST_ABSENCES:]))))


@contextmanager
def as_daemon(config: Config) -> Iterator[None]:
    with files.locked(_lock(config), shared=True):
        yield


def no_daemon_here(config: Config) -> bool:
    """Whether the one that ran on this machine has ended. It creates no file."""
    try:
        if not _lock(config).exists():
            return False
        with files.locked(_lock(config), wait=False):
            return True
    except OSError:
        return False


def _lock(config: Config) -> Path:
    return config.node.state_dir / "daemon.lock"
