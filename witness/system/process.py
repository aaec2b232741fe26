"""Running another program: with no shell, bounded in time, and without our key."""

import asyncio
import os
import re
import shutil
import signal
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from witness.core.encoding import printable
from witness.core.errors import Outage
from witness.system.clock import span
from witness.system.files import MAX_FILE, cause
from witness.system.libc import memory_file

_SYSTEMD = {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"}
_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|URL|HOOK", re.IGNORECASE)
_URL = re.compile(r"(://)(?:[^\s/]*@)?([\w.:\[\]-]*)[^\s'\"]*")
_LINE = 200
_GRACE = 2.0  # between SIGTERM, on which git removes its locks, and SIGKILL


@dataclass(frozen=True, slots=True)
class Finished:
    code: int
    output: str
    errors: str

    def complaint(self, arguments: Iterable[str] = ()) -> str:
        """How it ended, its first line and its last ones, less whatever may be a secret, such as `arguments`."""
        text = self.errors
        secrets = [value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]
        for argument in arguments:
            secrets += re.split(r"[\s='\"]", argument)
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) >= 8:
                text = re.sub(re.escape(secret) + r"\S*", "…", text)  # it may be the start of a URL
        lines = [line.strip() for line in _URL.sub(r"\1\2", text).splitlines() if line.strip()]
        ending = f"exit status {self.code}" if self.code >= 0 else f"signal {-self.code}"
        said = [printable(line, _LINE) for line in (*lines[:1], *lines[1:][-3:])]  # git begins with the cause
        return f"{ending}: {printable(' '.join(said), 2 * _LINE)}" if lines else ending


@dataclass(frozen=True, slots=True)
class Launcher:
    folder: Path
    deadline: float
    withheld: frozenset[str] = frozenset()  # variables that a program must not inherit

    async def run(
        self, words: Sequence[str], stdin: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> Finished:
        """Any exit status is an answer. A program that cannot start, or does not end, raises `Outage`."""
        name = printable(Path(words[0]).name)
        withheld = self.withheld | _SYSTEMD
        inherited = {key: value for key, value in os.environ.items() if key not in withheld}
        try:
            # Files, not pipes: a program that exits at once closes a pipe before we have written to it,
            # and something that it leaves running holds one open.
            with memory_file(stdin) as given, memory_file() as output, memory_file() as errors:
                process = await asyncio.create_subprocess_exec(
                    *words,
                    cwd=self.folder,
                    env=inherited | dict(variables or {}),
                    stdin=given,
                    stdout=output,
                    stderr=errors,
                    start_new_session=True,
                )
                try:
                    async with asyncio.timeout(self.deadline):
                        await process.wait()
                finally:
                    if process.returncode is None:
                        await _end(process)
                output.seek(0)
                errors.seek(max(0, errors.tell() - (16 << 10)))
                return Finished(
                    await process.wait(),
                    os.fsdecode(output.read(MAX_FILE)),
                    errors.read(MAX_FILE).decode(errors="replace"),
                )
        except TimeoutError:
            raise Outage(f"{name} did not finish within {span(self.deadline)}") from None
        except OSError as error:
            error.filename = error.filename or words[0]  # uvloop leaves it out
            raise Outage(f"cannot run {cause(error)}") from None

    def find(self, name: str) -> None:
        """Raises `Outage` unless `run` would find that program."""
        if not shutil.which(self.folder.absolute() / name if "/" in name else name):
            raise Outage(f"{printable(name)} is not installed, or is not executable")


async def _end(process: asyncio.subprocess.Process) -> None:
    """End the program and all that it started."""
    try:
        with suppress(ProcessLookupError, TimeoutError):
            os.killpg(process.pid, signal.SIGTERM)
            await asyncio.wait_for(process.wait(), _GRACE)
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.wait()
