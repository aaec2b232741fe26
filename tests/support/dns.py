"""A real DNS server on loopback. It has no upstream, and knows only what a test tells it."""

import socket
import subprocess
from contextlib import contextmanager

from tests.support.command import wait_for
from tests.support.outside import program
from witness.sim.server import reserved_port
from witness.system.dns import Dns


class NameServer:
    """Answers for names under `.test` and `.example`, and refuses all others."""

    def __init__(self, port):
        self.address = ("127.0.0.1", port)
        self.dns = Dns(self.address)
        self._process = None

    def serve(self, txt=None, hosts=None):
        """Replace the zone. `txt` maps a name to a record or a list of them; `hosts`, to an address."""
        self.stop()
        lines = [f"host-record={name},{address}" for name, address in (hosts or {}).items()]
        for name, records in (txt or {}).items():
            for record in [records] if isinstance(records, str) else records:
                strings = (record[start : start + 255] for start in range(0, len(record), 255))
                lines.append(f"txt-record={name}," + ",".join(map(_quoted, strings)))
        options = "--no-daemon --conf-file=- --no-resolv --no-hosts --bind-interfaces --local=/test/example/"
        self._process = subprocess.Popen(
            [program("dnsmasq"), *options.split(), "--listen-address=127.0.0.1", f"--port={self.address[1]}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._process.stdin.write("\n".join(lines) + "\n")
        self._process.stdin.close()
        wait_for(self._listening, "dnsmasq")

    def _listening(self):
        assert self._process.poll() is None, self._process.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process.stderr.close()
            self._process = None


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@contextmanager
def name_server(txt=None, hosts=None):
    """Pass its `.dns` to the code under test."""
    with reserved_port() as port:
        server = NameServer(port)
        try:
            server.serve(txt, hosts)
            yield server
        finally:
            server.stop()
