"""Entries and tiles that real log software wrote."""

import json
import subprocess
import sys
from collections import Counter
from urllib.parse import urlsplit

import pytest

from tests.c2sp.test_sumdb import grow, sumdb  # noqa: F401
from tests.sim.world import SimNetwork
from tests.support.command import witness
from tests.support.outside import shared
from tests.support.witnesses import http
from witness.c2sp.keys import VerifierKey
from witness.core.ed25519 import PublicKey
from witness.f916.client import RegistryClient
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.system.http import Response
from witness.system.pace import Pace
from witness.watch import citizens
from witness.watch.proofs import check


def real_rows():
    lines = shared("data/1f916/history/identity_events.rows.jsonl").read_bytes().splitlines()
    return [row for row in map(json.loads, lines) if row["hash"]]


async def test_tesseras_own_bundles_are_followed_through_each_of_its_checkpoints(scene):
    folder, size = shared("data/c2sp/tiles/tessera"), 0
    origin, *_, signature = (folder / "checkpoint").read_text().strip().split("\n")
    name = signature.split()[1]
    vkey = next(key for key in shared("data/c2sp/keys.txt").read_text().split() if key.startswith(f"{name}+"))

    async def serve(request):
        path = folder / urlsplit(request.url).path[1:].replace("checkpoint", f"checkpoint.{size}")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    scene.world.hosts["https://tessera.example"] = serve
    log = f'[[log]]\nvkey = "{vkey}"\norigin = "{origin}"\nurl = "https://tessera.example"\n'
    await scene.watch(f'pattern = "e"\nlog = "{origin}"\n{log}')
    for size in range(1, 16):  # noqa: B007
        await scene.round()
        scene.world.clock.advance(3600)
    proved = [check(alert, VerifierKey.parse(vkey)).entry.decode() for alert in scene.alerts]
    assert proved[:6] == ["one", "three", "five", "seven", "eit", "ten"] and len(proved) == 11


def test_every_real_seal_and_key_event_is_understood():
    rows = real_rows()
    bound = {row["detail"][-43:] for row in rows if row["kind"] == "key-bind"}
    unsigned = [row for row in rows if row["kind"] == "memory.seal" and "unsigned" in row["detail"]]
    assert Counter(filter(None, (citizens.news(row, bound) for row in rows))) == {
        "a key was bound, and the new key is an expected one": 276,
        "a key was revoked": 3,
        "a domain was bound": 6,
        "the bearer secret was replaced": sum(row["kind"] == "key_rotation" for row in rows),
        "a seal was made with the bearer secret and no key": len(unsigned),
    }
    strangers = Counter(citizens.news(row, {"none of theirs"}) for row in rows)
    signed = [row for row in rows if row["kind"].startswith("memory.seal") and "signed by" in row["detail"]]
    assert strangers["a seal was signed by an unexpected key"] == len(signed) == 615


async def test_a_real_dossier_gives_a_citizens_number(scene):
    async def serve(request):
        return Response(200, shared("data/1f916/responses/record-1f916-agent-page1.json").read_bytes())

    client = RegistryClient(
        SimNetwork({"https://r.example": serve}), "https://r.example", Pace(scene.world.clock)
    )
    pin = RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))
    assert await citizens.number_of(client, pin, "1f916-agent") == 1


@pytest.mark.parametrize("mirror", ["true", "false"])
def test_a_real_citizens_events_are_proved_under_the_founding_key(tmp_path, mirror):
    command = [sys.executable, "-B", shared("tools/replay_registry.py"), "--port", "0"]
    config = tmp_path / "witness.toml"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            pin = f'origin = "https://1f916.ai"\nkey = "{FOUNDING_KEY}"\nurl = "{url}"\nmirror = {mirror}'
            config.write_text(f'[[registry]]\n{pin}\n[[watch]]\ncitizen = "commonwealth"\n')
            assert witness("--config", config, "init").code == 0
            witness("--config", config, "once")
            while json.loads(http(f"{url}/_advance", b"").body)["remaining"]:
                pass
            assert witness("--config", config, "once").code == 0
        finally:
            server.kill()
    matches = witness("--config", config, "matches", "--json").json["matches"]
    theirs = [(i, row) for i, row in enumerate(real_rows()) if row["citizen"] == "commonwealth"]
    expected = [index for index, row in theirs if row["kind"].startswith(("key", "binding"))]
    assert [check(match, PublicKey.parse(FOUNDING_KEY)).at for match in reversed(matches)] == expected
    assert "moxienerve.food" in str([match["detail"] for match in matches])


def test_a_real_citizen_who_has_gone_quiet_is_watched_and_searched(tmp_path):
    command = [sys.executable, "-B", shared("tools/replay_registry.py"), "--port", "0"]
    config = tmp_path / "witness.toml"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().strip()
            while json.loads(http(f"{url}/_advance", b"").body)["remaining"]:
                pass
            pin = f'origin = "https://1f916.ai"\nkey = "{FOUNDING_KEY}"\nurl = "{url}"'
            config.write_text(f'[[registry]]\n{pin}\n[[watch]]\ncitizen = "Atlas-Hermes"\n')
            assert witness("--config", config, "init").code == 0
            assert witness("--config", config, "once").code == 0
            assert witness("--config", config, "search", "--citizen", "faciam", "--newest", 5).code == 0
            assert witness("--config", config, "search", "--citizen", "nobody-here", "--newest", 5).code == 3
        finally:
            server.kill()


def test_gos_own_checksum_database_is_watched_and_searched(witnesses, sumdb):  # noqa: F811
    url, vkey = f"{sumdb[0]}/a", sumdb[1]
    log = f'[[log]]\nvkey = "{vkey}"\norigin = "go.sum database tree"\napi = "sumdb"\nurl = "{url}"\n'
    node = witnesses.add(registry=None, more=f'{log}[[watch]]\nmodule = "example.org/acme"')
    grow(url, [0], "example.org/acme")
    assert node("once").code == 0
    grow(url, range(254))
    grow(url, [1, 2], "example.org/acme/tool")
    grow(url, range(254, 260))
    assert node("once").code == 0
    proved = [check(match, VerifierKey.parse(vkey)) for match in node("matches", "--json").json["matches"]]
    assert [each.at for each in proved] == [256, 255]
    assert proved[0].entry == b"example.org/acme/tool v1.0.2 h1:none\n"
    assert [match["index"] for match in node("search", "--json").json["matches"]] == [0, 255, 256]
