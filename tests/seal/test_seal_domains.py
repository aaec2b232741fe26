"""Name bindings, against a real name server on loopback."""

import pytest

from tests.support.command import witness
from tests.support.dns import name_server
from witness.f916.citizens import thumbprint
from witness.sim.registry import answer
from witness.sim.server import serving_in_thread
from witness.system.http import Response

MATCH, WRONG = ("match", "consistent-unwitnessed"), ("Stop", "wrong-domain")


@pytest.fixture
def server(world):
    world.seal(b"memory")
    world.print = key = thumbprint(world.agent_key.public_key)
    zone = {
        "_1f916.ada.test": ["v=spf1 -all", f"v=1;h=ada; k={key}"],
        "_1f916.bob.test": f"v=1; h=bob; k={key}",
        "_1f916.stale.test": f"v=1; h=ada; k={'x' * 43}",
    }
    with name_server(zone) as server:
        world.dns = server.dns
        yield server


def well_known(world, domain, response):
    async def handler(request):
        assert (request.url, request.redirects) == (f"https://{domain}/.well-known/1f916", False)
        return response

    world.http.hosts[f"https://{domain}"] = handler


def test_txt_record_decides_and_the_well_known_file_cannot_overrule_it(world, server):
    well_known(world, "bob.test", answer({"v": 1, "h": "ada", "k": world.print}))
    assert world.check(b"memory", domain="Ada.test.") == MATCH
    assert world.check(b"memory", domain="bob.test") == WRONG
    assert world.check(b"memory", domain="stale.test") == WRONG
    world.citizens.revoke(world.agent, world.agent_key.public_key)
    assert world.check(b"memory", domain="ada.test") == WRONG


def test_well_known_file_decides_where_there_is_no_txt_record(world, server):
    claim = {"v": 1, "h": "ada", "k": world.print}
    for response, expected in (
        (answer(claim), MATCH),
        (answer(claim | {"v": "1"}), WRONG),
        (answer(claim | {"k": []}), WRONG),
        (answer(claim, 302), WRONG),
        (Response(200, b"<html>"), WRONG),
        (answer(claim, 503), ("Stop", "no-answer")),
    ):
        well_known(world, "web.test", response)
        assert world.check(b"memory", domain="web.test") == expected


def test_name_server_that_refuses_is_no_reason_to_try_https(world, server):
    well_known(world, "ada.invalid", answer({"v": 1, "h": "ada", "k": world.print}))
    assert world.check(b"memory", domain="ada.invalid") == ("Stop", "no-answer")


def test_domain_command_asks_the_domains_that_the_dossier_lists(world, server):
    world.agent.bindings += [{"domain": name, "status": "verified"} for name in ("ada.test", "bob.test")]
    with serving_in_thread(world.registry.handle) as url:
        run = ["seal", "domain", "--handle", "ada", "--registry", url, "--registry-key", world.key]
        run += ["--name-server", "{}:{}".format(*server.address)]
        listed = witness(*run, "--json")
        assert (listed.code, [row["bound"] for row in listed.json["domains"]]) == (1, [True, False])
        assert witness(*run, "ada.test").out.startswith("BOUND  ada.test")
        assert witness(*run, "nowhere.test").code == 3
        assert witness(*run, "--registry-key", world.feed.key).code == 4


def test_domains_past_the_limit_are_not_taken_to_confirm(world, server):
    world.agent.bindings += [{"domain": name} for name in (*["ada.test"] * 20, "bob.test")]
    with serving_in_thread(world.registry.handle) as url:
        run = ["seal", "domain", "--handle", "ada", "--registry", url, "--registry-key", world.key]
        result = witness(*run, "--name-server", "{}:{}".format(*server.address), "--json")
    assert (result.code, [row["bound"] for row in result.json["domains"]]) == (3, [True, None])
