"""Handing the parsing and verifying of pushes to a second process, while there is a crowd of them.

Threads do not help here: they spend what they gain on passing the interpreter's lock back and forth.
Whatever the process does not open, the caller opens itself, and so learns what is wrong with it.
"""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections import deque
from contextlib import suppress

import msgspec

from witness.c2sp import checker
from witness.c2sp.checker import Answer, Opened, Question
from witness.c2sp.protocol import AddCheckpoint
from witness.core.head import Head, LogId, Note
from witness.evidence.pins import Pins
from witness.system.clock import Clock

_SILENCE = 5.0  # without an answer for this long, the process is not needed, or is stuck
_REST = 5.0  # before another is started


class Checker:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._task: asyncio.Task[None] | None = None
        self._start_after = 0.0
        self._input: asyncio.StreamWriter | None = None  # once the process is ready
        self._asked = 0
        self._unsent: list[Question] = []
        self._waiting: deque[tuple[int, asyncio.Future[Opened | None]]] = deque()

    async def open(self, body: bytes, pins: Pins) -> tuple[AddCheckpoint, Head] | None:
        """The request and its verified head, if the process is ready and finds nothing wrong."""
        if self._input is None:
            if self._task is None and self._clock.monotonic() >= self._start_after:
                self._task = asyncio.create_task(self._run())
            return None
        origin = body.partition(b"\n\n")[2].partition(b"\n")[0].decode(errors="replace")
        if not (keys := pins.logs.get(origin)):
            return None
        loop = asyncio.get_running_loop()
        if not self._unsent:
            loop.call_soon(self._send)
        self._asked += 1
        self._unsent.append((self._asked, body, origin, tuple([(k.name, k.type, k.raw) for k in keys])))
        self._waiting.append((self._asked, answer := loop.create_future()))
        if not (opened := await answer):
            return None
        old_size, proof, size, root, note = opened
        return AddCheckpoint(old_size, proof, note), Head(LogId(origin), size, root, Note(note))

    def _send(self) -> None:
        if self._input:
            self._input.write(checker.frame(self._unsent))
        self._unsent.clear()

    async def _run(self) -> None:
        process = None
        try:
            # -P keeps the working directory out of its imports, and a session of its own keeps Ctrl-C away.
            command = sys.executable, "-P", "-m", checker.__name__
            with suppress(OSError, TimeoutError, asyncio.IncompleteReadError, msgspec.DecodeError):
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
                )
                await self._listen(process)
        finally:
            self._input, self._task, self._start_after = None, None, self._clock.monotonic() + _REST
            while self._waiting:
                self._settle(None)
            if process:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _listen(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        output, decoder = process.stdout, msgspec.msgpack.Decoder(list[Answer])
        loop, renewed = asyncio.get_running_loop(), 0.0
        async with asyncio.timeout(_SILENCE) as silence:
            while True:
                length = int.from_bytes(await output.readexactly(checker.LENGTH))
                for number, opened in decoder.decode(await output.readexactly(length)):
                    if not self._waiting or number != self._waiting[0][0]:
                        return  # an answer must never count for another question
                    self._settle(opened)
                self._input = process.stdin
                if (now := loop.time()) > renewed + 1:
                    silence.reschedule((renewed := now) + _SILENCE)

    def _settle(self, opened: Opened | None) -> None:
        _, answer = self._waiting.popleft()
        if not answer.done():
            answer.set_result(opened)
