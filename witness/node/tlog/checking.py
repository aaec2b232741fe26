"""Handing the signatures of pushes to a second process, while there is a crowd of them.

Threads do not help here: they spend what they gain on passing the interpreter's lock back and forth.
The process can only confirm a signature. Whatever it does not confirm, the caller verifies itself.
"""

import asyncio
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from witness.c2sp import checker
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote, Verified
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
        self._unsent: list[bytes] = []
        self._waiting: deque[tuple[int, asyncio.Future[bool]]] = deque()

    async def confirm(self, note: SignedNote, keys: Iterable[VerifierKey]) -> list[Verified]:
        """The first signature that one of `keys` seems to have made, if the process verifies it."""
        if self._input is None:
            if self._task is None and self._clock.monotonic() >= self._start_after:
                self._task = asyncio.create_task(self._run())
            return []
        for key in keys:
            for data in note.claims_of(key):
                return [Verified(key, data)] if await self._ask(key, data, note) else []
        return []

    def _ask(self, key: VerifierKey, data: bytes, note: SignedNote) -> asyncio.Future[bool]:
        loop = asyncio.get_running_loop()
        if not self._unsent:
            loop.call_soon(self._send)
        self._asked += 1
        self._unsent.append(checker.question(self._asked, key, data, note.checkpoint))
        self._waiting.append((self._asked, verdict := loop.create_future()))
        return verdict

    def _send(self) -> None:
        if self._input:
            self._input.write(b"".join(self._unsent))
        self._unsent.clear()

    async def _run(self) -> None:
        process = None
        try:
            # -P keeps the working directory out of its imports, and a session of its own keeps Ctrl-C away.
            command = sys.executable, "-P", "-m", checker.__name__
            with suppress(OSError, TimeoutError, asyncio.IncompleteReadError):
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
                )
                await self._listen(process)
        finally:
            self._input, self._task, self._start_after = None, None, self._clock.monotonic() + _REST
            while self._waiting:
                self._settle(False)
            if process:
                with suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    async def _listen(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdout
        size, unread = checker.ANSWER.size, b""
        async with asyncio.timeout(_SILENCE) as silence:
            await process.stdout.readexactly(size)
            self._input = process.stdin
            while data := await process.stdout.read(1 << 16):
                silence.reschedule(asyncio.get_running_loop().time() + _SILENCE)
                unread += data
                whole = len(unread) - len(unread) % size
                for number, verifies in checker.ANSWER.iter_unpack(unread[:whole]):
                    if not self._waiting or number != self._waiting[0][0]:
                        return  # an answer must never count for another question
                    self._settle(verifies)
                unread = unread[whole:]

    def _settle(self, verifies: bool) -> None:
        _, verdict = self._waiting.popleft()
        if not verdict.done():
            verdict.set_result(verifies)
