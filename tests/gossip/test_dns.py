import pytest

from tests.support.dns import name_server
from witness.core.errors import Invalid, Outage
from witness.system.dns import Dns, read_domain


async def test_txt_records_come_with_their_strings_joined():
    long = 'a "quoted"; text, ' + "x" * 400
    with name_server({"_w.one.test": [long, "second"]}) as server:
        assert sorted(await server.dns.txt("_w.one.test")) == [long, "second"]


async def test_a_missing_record_is_an_empty_answer_and_a_refusal_is_an_outage():
    with name_server(hosts={"one.test": "127.0.0.1"}) as server:
        assert await server.dns.txt("one.test") == []
        assert await server.dns.txt("absent.test") == []
        assert await server.dns.addresses("one.test") == ["127.0.0.1"]
        with pytest.raises(Outage, match="refused"):
            await server.dns.txt("outside.invalid")


async def test_a_dead_name_server_is_an_outage():
    with name_server() as server:
        server.stop()
        with pytest.raises(Outage, match="looking up TXT"):
            await Dns(server.address, deadline=0.05).txt("one.test")


def test_a_domain_has_one_spelling():
    assert read_domain(" Bücher.Example. ") == "xn--bcher-kva.example"


@pytest.mark.parametrize("text", ["", "https://a.example", "a..example", "a b.example", "a." * 120 + "b", 5])
def test_what_is_no_domain_is_refused(text):
    with pytest.raises(Invalid, match="bare name"):
        read_domain(text)
