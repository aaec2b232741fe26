"""Calls of Linux that `os` lacks, or has only in some builds of Python."""

import ctypes
import os
import struct
from pathlib import Path
from typing import BinaryIO

_AT_FDCWD, _STATX_BTIME, _MFD_CLOEXEC = -100, 0x800, 1
_SIZE, _BTIME_AT = 256, 80  # of struct statx, which is the same on every architecture
_LIBC = ctypes.CDLL(None, use_errno=True)


def birth_time(path: Path) -> int:
    """In nanoseconds, or 0 where the file system keeps none. No copy, archive or `touch` can set it."""
    status = ctypes.create_string_buffer(_SIZE)
    if _LIBC.statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status):
        raise OSError(number := ctypes.get_errno(), os.strerror(number), str(path))
    [given] = struct.unpack_from("I", status)
    seconds, nanoseconds = struct.unpack_from("qI", status, _BTIME_AT)
    return int(seconds * 10**9 + nanoseconds) if given & _STATX_BTIME else 0


def memory_file(content: bytes = b"") -> BinaryIO:
    """It needs no room on a disk, and leaves no secret on one."""
    if (descriptor := _LIBC.memfd_create(b"witness", _MFD_CLOEXEC)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    file = os.fdopen(descriptor, "w+b")
    file.write(content)
    file.seek(0)
    return file
