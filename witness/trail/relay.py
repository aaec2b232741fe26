"""Running a stdio server behind our own standard input and output, with a `Session` reading every line."""

import os
import select
import signal
import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from witness.core.errors import LocalError
from witness.system.files import cause
from witness.trail.mcp import PARSE_ERROR, Session, refusal
from witness.trail.recording import Recording

MAX_MESSAGE = 64 << 20

_READ = 64 << 10
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def relay(command: Sequence[str], recording: Recording, actor: str) -> int:
    """The server's exit status, as a shell gives it. The recording has ended. Needs the main thread."""
    session = Session(recording, actor)
    try:
        # It stays in our process group, which is what a client kills.
        server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    except OSError as error:
        session.end()
        raise LocalError(f"cannot run {cause(error)}") from None
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: server.send_signal(number))
    assert server.stdin and server.stdout
    to_server, client = server.stdin, threading.Lock()
    exited, exiting = os.pipe()

    def requests() -> None:
        with to_server, suppress(OSError):
            for line, whole in _lines(iter(lambda: os.read(0, _READ), b"")):
                if not whole:
                    too_long = refusal(PARSE_ERROR, f"it is over {MAX_MESSAGE >> 20} MiB")
                    answer = too_long if line.endswith(b"\n") else b""
                elif not line.strip():
                    continue
                elif (passed := session.from_client(line)) is not None:
                    answer = passed
                else:  # JSON takes a lone CR for a space, and some servers for the end of a message
                    _write(to_server.fileno(), line.rstrip(b"\r\n").replace(b"\r", b" ") + b"\n")
                    continue
                with client:
                    _write(1, answer)

    def wait() -> None:
        server.wait()
        os.close(exiting)

    for work in (requests, wait):
        threading.Thread(target=work, daemon=True).start()
    for line, whole in _lines(_output(server.stdout.fileno(), exited)):
        if whole:
            session.from_server(line)
        else:
            recording.gap(
                f"a message from the server was over {MAX_MESSAGE >> 20} MiB, and was passed on unread"
            )
        with client, suppress(OSError):  # if the client has gone, the results are still recorded
            _write(1, line)
    session.end()
    status = server.wait()
    return status if status >= 0 else 128 - status


def _output(pipe: int, exited: int) -> Iterator[bytes]:
    """Until the server has exited and all is read. What it left running may hold the pipe open for ever."""
    while pipe in select.select([pipe, exited], [], [])[0] and (data := os.read(pipe, _READ)):
        yield data


def _lines(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each line with True. One over the limit comes in pieces, each with False."""
    held, whole = bytearray(), True
    for chunk in chunks:
        while chunk:
            part, newline, chunk = chunk.partition(b"\n")
            held += part + newline
            whole = whole and len(held) <= MAX_MESSAGE
            if newline or not whole:
                yield bytes(held), whole
                held.clear()
                whole = bool(newline)
    if held:
        yield bytes(held), whole


def _write(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]
