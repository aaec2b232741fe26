"""Time. Instants are integer milliseconds since the epoch; durations are float seconds."""

import re
import time
from datetime import UTC, datetime, timedelta

from witness.core.encoding import quoted
from witness.core.errors import Invalid

HOUR, DAY = 3_600_000, 86_400_000  # between two instants

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"d": 86400.0, "h": 3600.0, "m": 60.0, "s": 1.0, "ms": 0.001}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *(ms|s|m|h|d)")


class Clock:
    def now(self) -> int:
        """The wall clock, which may jump."""
        return time.time_ns() // 1_000_000

    def monotonic(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)


def iso(instant: int) -> str:
    """As JavaScript's `toISOString`."""
    return (_EPOCH + instant * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def day_of(instant: int) -> str:
    return iso(instant)[:10]


def read_iso(value: object, what: str) -> int:
    try:
        since = datetime.fromisoformat(str(value)) - _EPOCH
        _ = _EPOCH + since  # its zone must not put it outside the years that `iso` can write
        return since // _MILLISECOND
    except (ValueError, TypeError, OverflowError):
        raise Invalid(f"{what} must be an ISO 8601 time with a zone, not {quoted(value)}") from None


def read_duration(value: object) -> float:
    match = _DURATION.fullmatch(value.strip().lower()) if isinstance(value, str) else None
    if not match:
        raise Invalid(f'a duration is text like "200ms", "30s", "5m", "1h" or "7d", not {quoted(value)}')
    return float(match[1]) * _UNITS[match[2]]


def span(seconds: float) -> str:
    """A duration for people to read, rounded down to its largest unit."""
    for unit, length in _UNITS.items():
        if seconds >= length:
            return f"{int(seconds / length)}{unit}"
    return "0s"
