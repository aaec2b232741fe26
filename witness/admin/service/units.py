"""The units and `witnessctl`, which are ours to replace, and what systemd is told about them."""

import os
from collections.abc import Iterator
from pathlib import Path

from witness.admin.service.layout import DAEMON, ROUND, TIMER, UNITS, WITNESSCTL
from witness.admin.service.steps import Step, folder, keep, leave, remove, run, succeeds, write
from witness.admin.templates import template
from witness.core.errors import LocalError

# With its mode, and what each release's text has and another program's has not.
_FILES = {
    UNITS / DAEMON: (0o644, b"WITNESS_CONFIG="),
    UNITS / ROUND: (0o644, b"WITNESS_CONFIG="),
    UNITS / TIMER: (0o644, b"witness for transparency logs"),
    WITNESSCTL: (0o755, b"WITNESS_CONFIG="),
}
# Each holds back time-sync.target until its client has set the clock. Without that client, it would for ever.
_CLOCK_WAITS = {
    "systemd-timesyncd.service": "systemd-time-wait-sync.service",
    "chrony.service": "chrony-wait.service",
    "chronyd.service": "chrony-wait.service",
}


def is_enabled(unit: str) -> bool:
    return succeeds("systemctl", "is-enabled", "--quiet", unit)


def files() -> Iterator[Step]:
    for path, (mode, _) in _FILES.items():
        if os.path.lexists(path) and not _is_ours(path):
            raise LocalError(f"{path} is masked, or is another program's. It is never overwritten.")
        if _is_current(path):
            yield keep(path)
            continue
        yield from folder(path.parent)
        yield from _copy_of(path)
        yield write(path, template(path.name).encode(), mode, overwrite=True)


def start(*, timer: bool) -> Iterator[Step]:
    """One of the two, since the daemon needs no rounds beside it."""
    wanted, other = (TIMER, DAEMON) if timer else (DAEMON, TIMER)
    yield run("systemctl", "daemon-reload")
    yield from _wait_for_the_clock()
    if is_enabled(other):
        yield run("systemctl", "disable", "--now", other)
    yield run("systemctl", "enable", wanted)
    yield run("systemctl", "start" if _is_current(UNITS / wanted) else "restart", wanted)


def removal() -> Iterator[Step]:
    ours = [path for path in _FILES if _is_ours(path)]
    for unit in (TIMER, DAEMON):
        if UNITS / unit in ours:
            yield run("systemctl", "disable", "--now", unit)
    if UNITS / ROUND in ours:
        yield run("systemctl", "stop", ROUND)
    for path in ours:
        yield from [] if _is_current(path) else _copy_of(path)
        yield remove(path)
    if ours:
        yield run("systemctl", "daemon-reload")


def _wait_for_the_clock() -> Iterator[Step]:
    for client, wait in _CLOCK_WAITS.items():
        if is_enabled(client) and any(
            Path(root, "lib/systemd/system", wait).exists() for root in ("/", "/usr")
        ):
            yield from [] if is_enabled(wait) else [run("systemctl", "enable", wait)]
            return
    yield leave("Have time-sync.target wait until the clock is set: no unit that does so was found.")


def _copy_of(path: Path) -> Iterator[Step]:
    """It may have the operator's changes."""
    if path.exists():
        content, copy = path.read_bytes(), path.with_name(f"{path.name}.old")
        while copy.exists() and copy.read_bytes() != content:
            copy = copy.with_name(f"{copy.name}.old")
        yield from [] if copy.exists() else [write(copy, content, 0o600)]


def _is_ours(path: Path) -> bool:
    return path.is_file() and _FILES[path][1] in path.read_bytes()


def _is_current(path: Path) -> bool:
    return path.is_file() and path.read_bytes() == template(path.name).encode()
