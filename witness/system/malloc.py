"""Having the C library give freed memory back, for a process that runs for good."""

import ctypes

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_LARGE = 256 << 10


def return_freed_memory() -> None:
    """Call it before any thread starts.

    glibc gives each thread a heap of its own, and once a large block has been freed, it serves blocks of up
    to that size from those heaps too. Each heap then stays as large as it ever was. musl does neither.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _LARGE)
