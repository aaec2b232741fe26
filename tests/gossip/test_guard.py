"""Every URL here leads to the test's own server, so a broken guard would reach nothing else."""

from ipaddress import ip_address

import pytest

from tests.support.dns import name_server
from witness.core.errors import Outage
from witness.sim.server import serving
from witness.system.client import Client
from witness.system.guard import guarded, is_public
from witness.system.http import Request, Response


@pytest.mark.parametrize(
    "text",
    [
        *("0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1", "192.168.0.1"),
        *("192.0.0.192", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1", "fd00::1", "fec0::1", "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1"),
        *("64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::", "2001::1", "2001:db8::1"),
    ],
)
def test_an_inner_address_is_not_public_however_it_is_wrapped(text):
    assert not is_public(ip_address(text))


@pytest.mark.parametrize("text", ["93.184.215.14", "2606:2800:21f::1", "64:ff9b::93.184.215.14"])
def test_an_ordinary_address_is_public(text):
    assert is_public(ip_address(text))


@pytest.mark.parametrize("host", ["peer.test", "127.0.0.1"])
async def test_the_policy_decides_on_the_address_that_would_be_reached(host):
    reached, asked = [], []

    async def handle(request):
        reached.append(request.url)
        return Response(200, b"hello")

    def allow(address):
        asked.append(str(address))
        return True

    with name_server(hosts={"peer.test": "127.0.0.1"}) as server:
        async with serving(handle) as url:
            request = Request(url.replace("127.0.0.1", host))
            async with Client(connector=guarded(is_public, server.dns)) as client:
                with pytest.raises(Outage, match=r"127\.0\.0\.1 is not a public address"):
                    await client.fetch(request)
            assert reached == []

            async with Client(connector=guarded(allow, server.dns)) as client:
                assert (await client.fetch(request)).body == b"hello"
            assert asked == ["127.0.0.1"]


async def test_a_name_without_an_address_is_an_outage():
    with name_server() as server:
        async with Client(connector=guarded(lambda _: False, server.dns)) as client:
            with pytest.raises(Outage, match="has no address"):
                await client.fetch(Request("https://absent.test"))
