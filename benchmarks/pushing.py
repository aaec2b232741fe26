"""What the push benchmarks share: a real daemon, and a client that costs little beside it."""

import asyncio
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from witness.sim.server import reserved_port

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_PORTS = ExitStack()  # reserved until the benchmark ends


@dataclass
class Daemon:
    folder: Path
    port: int
    source: Path | None = None  # another checkout, whose code it runs
    pid: int = 0
    ready_after: float = 0.0

    @classmethod
    def made(cls, folder: Path, node: str, more: str, source: Path | None = None) -> "Daemon":
        """`node` and `more` are TOML: for [node], and after it."""
        daemon = cls(folder, _PORTS.enter_context(reserved_port()), source)
        folder.mkdir()
        text = f'[node]\nname = "{folder.name}.example"\nlisten = "127.0.0.1:{daemon.port}"\n{node}\n{more}'
        (folder / "witness.toml").write_text(text)
        subprocess.run(daemon.command("init"), check=True, capture_output=True, **daemon._place)
        return daemon

    def command(self, *words: str) -> list[str]:
        return [sys.executable, "-m", "witness", "--config", str(self.folder / "witness.toml"), *words]

    @property
    def _place(self) -> dict[str, Any]:
        return (
            {"cwd": self.source, "env": os.environ | {"PYTHONPATH": str(self.source)}} if self.source else {}
        )

    def get(self, route: str) -> bytes:
        with _OPENER.open(f"http://127.0.0.1:{self.port}{route}", timeout=60) as answer:
            return answer.read()

    @contextmanager
    def running(self) -> Iterator[None]:
        log, began = self.folder / "daemon.log", time.perf_counter()
        with (
            log.open("ab") as errors,
            subprocess.Popen(self.command("run"), stderr=errors, **self._place) as process,
        ):
            try:
                while not self._is_ready():
                    if process.poll() is not None or time.perf_counter() - began > 300:
                        raise SystemExit(f"the daemon did not start:\n{log.read_text()}")
                    time.sleep(0.02)
                self.pid, self.ready_after = process.pid, time.perf_counter() - began
                yield
            finally:
                process.send_signal(signal.SIGTERM)

    def _is_ready(self) -> bool:
        with suppress(OSError):
            return bool(self.get("/healthz"))
        return False

    def peak_megabytes(self) -> float:
        return self._megabytes("VmHWM")

    def resident_megabytes(self) -> float:
        return self._megabytes("VmRSS")

    def _megabytes(self, field: str) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024 / 1e6

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def reload(self) -> None:
        """Returns once the new configuration is in force."""
        log, deadline = self.folder / "daemon.log", time.monotonic() + 300
        with log.open("rb") as file:
            file.seek(0, os.SEEK_END)
            os.kill(self.pid, signal.SIGHUP)
            said = b""
            while b"reloaded the configuration" not in (said := said[-100:] + file.read()):
                if time.monotonic() > deadline:
                    raise SystemExit("the daemon did not reload")
                time.sleep(0.02)


@dataclass
class Load:
    latencies: list[float]
    seconds: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds

    def milliseconds(self, quantile: float) -> float:
        return 1000 * sorted(self.latencies)[int((len(self.latencies) - 1) * quantile)]


def push(port: int, connections: list[list[bytes]], rate: float | None = None) -> Load:
    """Send each list of bodies, in order, on a connection of its own. Every answer must be 200.

    With a `rate`, requests are due at even times, and a latency counts from when its request was due.
    """
    latencies: list[float] = []
    header = b"POST /add-checkpoint HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: %d\r\n\r\n"

    async def send(place: int, bodies: list[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, body in enumerate(bodies):
            sent = time.perf_counter()
            if rate:
                sent = began + (number * len(connections) + place) / rate
                await asyncio.sleep(sent - time.perf_counter())
            writer.write(header % len(body) + body)
            head = await reader.readuntil(b"\r\n\r\n")
            answer = await reader.readexactly(int(head.partition(b"Content-Length:")[2].split()[0]))
            if not head.startswith(b"HTTP/1.1 200") or not answer.startswith("— ".encode()):
                raise SystemExit(f"a push was refused: {head[:30]!r} {answer!r}")
            latencies.append(time.perf_counter() - sent)
        writer.close()

    async def send_all() -> None:
        async with asyncio.timeout(300 + sum(map(len, connections)) / 200):
            await asyncio.gather(*(send(place, bodies) for place, bodies in enumerate(connections)))

    began = time.perf_counter()
    asyncio.run(send_all())
    return Load(latencies, time.perf_counter() - began)
