"""Logs on standard error: readable on a terminal, and one JSON object a line otherwise."""

import logging
import sys
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any, TextIO

from witness.cli._libraries import import_structlog
from witness.core.encoding import printable

import_structlog()
import structlog  # noqa: E402


def _keep_as_text(_logger: object, _method: str, event: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    return {
        name: printable(value, 2000) if isinstance(value, str) else value for name, value in event.items()
    }


class _Bridge(logging.Handler):
    """Sends the libraries' own records the same way."""

    def emit(self, record: logging.LogRecord) -> None:
        structlog.get_logger().log(
            record.levelno, record.getMessage(), source=record.name, exc_info=record.exc_info
        )


def start_logging(level: int = logging.INFO, to: TextIO | None = None, expected: str | None = None) -> None:
    """`expected` is a kind of incident that the command deals with itself, and so is not logged."""

    def drop_expected(
        _logger: object, _method: str, event: MutableMapping[str, Any]
    ) -> MutableMapping[str, Any]:
        if expected and event.get("kind") == expected:
            raise structlog.DropEvent
        return event

    terminal = (to or sys.stderr).isatty()
    renderer: list[structlog.typing.Processor] = (
        [_keep_as_text, structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if terminal
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[
            drop_expected,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%Y-%m-%d %H:%M:%S" if terminal else "iso"),
            *renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Writer(to),
    )
    logging.basicConfig(handlers=[_Bridge()], level=logging.WARNING, force=True)


class _Writer:
    """A log line that cannot be written, to a full disk or a closed pipe, must not stop the work."""

    def __init__(self, file: TextIO | None) -> None:
        self._file = file

    def msg(self, line: str) -> None:
        with suppress(OSError, ValueError):
            print(line + "\n", end="", file=self._file or sys.stderr, flush=True)

    debug = info = warning = error = critical = exception = msg
