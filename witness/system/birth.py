"""When a file was made. No copy, archive or `touch` can set that, and Python's `stat` does not give it."""

import ctypes
import os
import struct
from pathlib import Path

_AT_FDCWD, _STATX_BTIME = -100, 0x800
_SIZE, _BTIME_AT = 256, 80  # of struct statx, which is the same on every architecture
_LIBC = ctypes.CDLL(None, use_errno=True)


def birth_time(path: Path) -> int:
    """In nanoseconds, or 0 where the file system keeps none."""
    status = ctypes.create_string_buffer(_SIZE)
    if _LIBC.statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status):
        raise OSError(number := ctypes.get_errno(), os.strerror(number), str(path))
    [given] = struct.unpack_from("I", status)
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_AT)
    return int(seconds * 10**9 + nanoseconds) if given & _STATX_BTIME else 0
