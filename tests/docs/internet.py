"""The manual's hosts, on loopback: a proxy that ends TLS itself, and leads nowhere else."""

import asyncio
import threading
from contextlib import contextmanager, suppress

from tests.support.proxy import certified


class Internet:
    def __init__(self, folder):
        self.certificates = folder / "certificates.pem"
        self.certificates.touch()
        self.refused = []
        self._hosts = {}

    def add(self, host, url):
        """Have `https://host` lead to a plain loopback URL, for programs that start from now on."""
        assert host.endswith((".example", ".test"))  # reserved, so that no slip can reach anybody
        own = self.certificates.with_name(f"{host}.pem")
        self._hosts[f"{host}:443"] = certified(host, own)[0], int(url.rpartition(":")[2])
        self.certificates.write_text(self.certificates.read_text() + own.read_text())

    @contextmanager
    def running(self):
        """Gives the variables that send a program here."""
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        trust = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), str(self.certificates))
        try:
            yield {"https_proxy": url, "http_proxy": url, "no_proxy": "127.0.0.1"} | trust
        finally:
            asyncio.run_coroutine_threadsafe(_end(server), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    async def _serve(self, reader, writer):
        with suppress(OSError, EOFError, asyncio.CancelledError):
            target = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            if target in self._hosts:
                tls, port = self._hosts[target]
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
                await writer.start_tls(tls)
                await asyncio.gather(_pipe(reader, far_writer), _pipe(far_reader, writer))
            else:
                self.refused.append(target)
        writer.close()


async def _pipe(reader, writer):
    try:
        while data := await reader.read(65536):
            writer.write(data)
    finally:
        writer.close()


async def _end(server):
    server.close()
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)
