"""Progress bars for mirroring, on standard error and only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from witness.core.encoding import printable
from witness.core.head import LogId


@contextmanager
def progress_bars() -> Iterator[Callable[[LogId, int, int], None] | None]:
    """Gives a mirror's `progress`. A log has a bar only while it takes more than one page."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[LogId, progress.TaskID] = {}

    def show(log: LogId, done: int, total: int) -> None:
        if done < total:
            if log not in tasks:
                tasks[log] = bars.add_task(f"Reading {printable(log)}", total=total, completed=done)
                bars.start()
            bars.update(tasks[log], completed=done, total=total)
        elif log in tasks:
            bars.remove_task(tasks.pop(log))
            if not tasks:
                bars.stop()

    try:
        yield show
    finally:
        if tasks:
            bars.stop()
