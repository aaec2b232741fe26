"""The proxy variables, with a real proxy. Every name and address here leads to the test's own servers."""

import asyncio
from base64 import b64encode

import pytest
from yarl import URL

from tests.support.dns import name_server
from tests.support.proxy import certified, proxy
from witness.core.errors import Outage
from witness.system.client import Client
from witness.system.guard import guarded, is_public
from witness.system.http import Request
from witness.system.proxy import Proxies


async def echo(reader, writer):
    writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + await reader.readuntil(b"\r\n\r\n"))
    writer.close()


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """The ports of site.test, and what its proxy is asked."""
    tls, trusting = certified("site.test", tmp_path / "site.pem")
    monkeypatch.setattr("witness.system.client._tls", lambda: trusting)
    async with (
        await asyncio.start_server(echo, "127.0.0.1", 0) as plain,
        await asyncio.start_server(echo, "127.0.0.1", 0, ssl=tls) as secure,
    ):
        ports = {"http": plain.sockets[0].getsockname()[1], "https": secure.sockets[0].getsockname()[1]}
        hosts = {f"{host}:{port}": port for host in ("site.test", "127.0.0.1") for port in ports.values()}
        async with proxy(hosts) as (address, heads):
            monkeypatch.setenv("HTTPS_PROXY", f"http://user:hush@{address}")
            monkeypatch.setenv("http_proxy", f"user:hush@{address}")
            yield ports, heads


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_requests_go_through_the_proxy_and_carry_nothing_from_netrc(
    site, scheme, tmp_path, monkeypatch
):
    (ports, heads), netrc = site, tmp_path / ".netrc"
    netrc.write_text("default login me password private\n")
    netrc.chmod(0o600)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NETRC", str(netrc))
    async with Client() as client:
        seen = (await client.fetch(Request(f"{scheme}://site.test:{ports[scheme]}/path"))).body.decode()
    [head] = heads
    assert f"Proxy-Authorization: Basic {b64encode(b'user:hush').decode()}" in head
    assert "/path" in seen and "\nAuthorization" not in seen + head
    assert scheme == "http" or ("/path" not in head and "Proxy-Authorization" not in seen)


async def test_this_machine_and_no_proxy_are_reached_directly(site, monkeypatch):
    ports, heads = site
    monkeypatch.setenv("NO_PROXY", "other.test, .site.test")
    with name_server(hosts={"site.test": "127.0.0.1"}) as server:
        async with Client(connector=guarded(lambda address: address.is_loopback, server.dns)) as client:
            for host in ("127.0.0.1", "site.test"):
                assert (await client.fetch(Request(f"http://{host}:{ports['http']}"))).status == 200
    assert heads == []


@pytest.mark.parametrize(
    ("no_proxy", "url", "direct"),
    [
        ("*", "https://a.test", True),
        ("b.test,*", "https://a.test", True),
        ("*.a.test", "https://www.a.test", True),
        ("A.test", "https://www.a.test", True),
        ("a.test", "https://nota.test", False),
        ("a.test:443", "https://a.test", True),
        ("a.test:8443", "https://a.test", False),
        ("192.0.2.0/24", "https://192.0.2.7", True),
        ("192.0.2.0/24", "https://198.51.100.7", False),
        ("2001:db8::/32", "https://[2001:db8::1]", True),
        ("", "https://localhost", True),
    ],
)
def test_no_proxy_is_read_as_people_write_it(no_proxy, url, direct, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert Proxies().for_url(URL(url)) == (None if direct else URL("http://proxy.test:3128"))


async def test_the_guard_holds_behind_a_proxy_which_is_given_the_address_that_was_allowed(site):
    ports, heads = site
    request = Request(f"https://site.test:{ports['https']}")
    with name_server(hosts={"site.test": "127.0.0.1", "other.test": "127.0.0.1"}) as server:
        async with Client(connector=guarded(is_public, server.dns)) as client:
            with pytest.raises(Outage, match="not a public address"):
                await client.fetch(request)
        assert heads == []
        async with Client(connector=guarded(lambda address: address.is_loopback, server.dns)) as client:
            assert f"Host: site.test:{ports['https']}" in (await client.fetch(request)).body.decode()
            with pytest.raises(Outage, match="certificate is refused"):
                await client.fetch(Request(request.url.replace("site", "other")))
    assert heads[0].startswith(f"CONNECT 127.0.0.1:{ports['https']} ")


async def test_a_proxys_fault_is_named_without_its_password(site, port, monkeypatch):
    async def fault(url):
        async with Client() as client:
            with pytest.raises(Outage) as outage:
                await client.fetch(Request(url))
        return str(outage.value)

    assert (
        await fault("https://else.test") == await fault("http://else.test") == "the proxy answered HTTP 407"
    )
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:hush@127.0.0.1:{port}")
    assert await fault("https://site.test") == "cannot connect to the proxy: Connection refused"
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://user:hush@127.0.0.1:{port}")
    assert await fault("https://site.test") == "HTTPS_PROXY must be an http:// or https:// URL"
