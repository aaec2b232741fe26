"""Telling systemd how the service is doing (sd_notify). Outside systemd, nothing happens."""

import os
import socket
import time
from contextlib import suppress


def notify(*fields: str) -> None:
    """Send fields such as `READY=1`, `WATCHDOG=1` or `STATUS=...`. It never blocks or fails."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if not address.startswith(("/", "@")):
        return
    lines = [" ".join(field.splitlines()) for field in fields]  # a line break would start another field
    if "RELOADING=1" in lines:
        lines.append(f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
        channel.setblocking(False)
        channel.sendto(
            "\n".join(lines).encode(errors="replace"), "\0" + address[1:] if address[0] == "@" else address
        )


def watchdog_interval() -> float | None:
    """How often to send `WATCHDOG=1`, in seconds: half of WatchdogSec. None if there is no watchdog."""
    timeout, process = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not timeout.isdecimal() or os.environ.get("WATCHDOG_PID", process) != process:
        return None
    return int(timeout) / 2e6 or None
