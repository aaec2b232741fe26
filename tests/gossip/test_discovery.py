import dns.zone
import pytest

from gossip.discovery import Record, discover
from tests.support.command import witness
from tests.support.dns import name_server
from witness.config.load import load
from witness.core.ed25519 import PrivateKey
from witness.core.errors import Outage
from witness.keys import create_key

KEY, OTHER = PrivateKey().public_key, PrivateKey().public_key
NAME = "_witness.peer.test"


async def test_a_record_is_found_among_others_and_may_carry_more_fields():
    record = Record("https://w.peer.test/" + "p" * 300, KEY)
    with name_server({NAME: ["v=spf1 -all", f"{record};note=hello;"]}) as server:
        assert await discover(server.dns, "peer.test") == record


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (f"v=witness1; url=http://w.peer.test; key={KEY}", "must begin with https"),
        (f"v=witness1; url=https://me:pw@w.peer.test; key={KEY}", "password"),
        (f"v=witness1; url=https://w.peer.test; key={KEY}; key={OTHER}", "twice"),
        ("v=witness1; url=https://w.peer.test", "key must be"),
        (f"v=witness2; url=https://w.peer.test; key={KEY}", "no TXT record"),
    ],
    ids=["http", "password", "twice", "no key", "version"],
)
async def test_an_unusable_record_is_refused_with_its_cause(text, problem):
    with name_server({NAME: text}) as server, pytest.raises(Outage, match=problem):
        await discover(server.dns, "peer.test")


async def test_of_two_keys_only_a_known_one_is_taken():
    records = [Record("https://w.peer.test", key) for key in (KEY, OTHER)]
    with name_server({NAME: [*map(str, records)]}) as server:
        assert await discover(server.dns, "peer.test", OTHER) == records[1]
        with pytest.raises(Outage, match="more than one key"):
            await discover(server.dns, "peer.test")


def test_the_printed_record_is_a_zone_line_that_check_finds_once_published(tmp_path):
    config, key = tmp_path / "witness.toml", PrivateKey()
    with name_server() as server:
        config.write_text(f'[gossip]\nresolver = "127.0.0.1:{server.address[1]}"\n')
        create_key(load(config), key)
        assert "set public_url" in witness("--config", config, "dns").err

        command = ("--config", config, "dns", "peer.test", "--url", "https://w.peer.test/" + "p" * 300)
        zone = dns.zone.from_text(witness(*command).out, "peer.test.", check_origin=False)
        text = b"".join(zone.find_rdataset("_witness", "TXT")[0].strings).decode()
        assert Record.parse(text) == Record(command[-1], key.public_key)
        assert witness(*command, "--check").code == 3
        server.serve({NAME: text})
        assert witness(*command, "--check").code == 0
