"""How long a head has been waiting, from when each recent head of its log was made."""

from collections.abc import Iterable

_RECENT = 256


def note_birth(born: dict[int, int], size: int, at: int) -> None:
    born[size] = min(at, born.get(size, at))


def behind_since(born: dict[int, int], size: int) -> int | None:
    """When the log first grew past this size, if it has."""
    return min((at for other, at in born.items() if other > size), default=None)


def thinned(born: dict[int, int], sizes: Iterable[int]) -> dict[int, int]:
    """The recent heads, and the first after each of these sizes."""
    ordered = sorted(born)
    kept = {*ordered[-_RECENT:], *(next((each for each in ordered if each > size), -1) for size in sizes)}
    return {size: born[size] for size in ordered if size in kept}


def seconds_since(instant: int | None, now: int) -> float:
    return 0.0 if instant is None else max(0, now - instant) / 1000


def lag_of(born: dict[int, int], size: int | None, now: int) -> tuple[int | None, float | None]:
    """In leaves and in seconds."""
    if size is None:
        return None, None
    return max([size, *born]) - size, seconds_since(behind_since(born, size), now)
