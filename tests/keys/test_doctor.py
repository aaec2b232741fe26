import json
import shutil
import socket
import subprocess

import pytest

from tests.ops.support import Receiver, git
from tests.sim.directory import SimKeyHistory
from tests.sim.tlog import SimLog
from tests.support.postgres import PASSWORD, server
from witness.c2sp.checkpoint import origin_hash
from witness.core.ed25519 import PrivateKey
from witness.sim.registry import CHECKPOINT, answer, error
from witness.system.http import Response
from witness.system.keytext import key_text


@pytest.fixture
def alice(witnesses):
    witnesses.registry.grow(3)
    return witnesses.add()


def troubles(node, area):
    """The exit code, and the text of all in one area that is not ok."""
    result = node("doctor", "--json")
    found = [check for check in result.json["checks"] if check["verdict"] != "ok"]
    assert all(check["remedy"] for check in found)
    return result.code, " ".join(f"{c['detail']} {c['remedy']}" for c in found if c["area"] == area)


def test_sound_set_up_passes_every_area_and_sends_nothing(witnesses, alice):
    received = []

    async def hook(request):
        received.append(request.url)
        return Response(200, b"{}\n")

    url, bob = witnesses.serve(hook), witnesses.add("bob")
    bob.add_peer(alice)
    alice.add_peer(bob.start())
    alice.configure(
        f'[[alert]]\nping = "{url}/ping"\n[[publish]]\ncommand = ["true"]\n[[feed]]\nurl = "{url}/feed"'
    )
    alice.configure('[[alert]]\ncommand = ["true"]')
    alice.config.chmod(0o600)
    checks = alice("doctor", "--json").json["checks"]
    assert [check for check in checks if check["verdict"] != "ok"] == []
    assert len({check["area"] for check in checks}) == 8
    assert (received, alice.lines()) == ([f"{url}/feed"], [])
    assert bob.get("/v1/status")["peers"][0]["heard_at"] is None

    carol, dave = witnesses.add("carol"), witnesses.add("dave")
    carol.add_peer(bob)
    assert "stranger" in troubles(carol, "peers")[1]
    dave.configure(f'[[peer]]\nurl = "{bob.url}"\nkey = "{carol.key}"')
    code, text = troubles(dave, "peers")
    assert (code, f"answers under the key {bob.key}" in text) == (2, True)


def test_open_folders_and_published_secrets_are_faults(alice):
    alice.state.chmod(0o755)
    shutil.copy(alice.state / "witness-key.pem", alice.public / "oops")
    code, text = troubles(alice, "permissions")
    assert (code, f"chmod 700 {alice.state}" in text, "oops holds a secret" in text) == (2, True, True)


def test_one_fault_hides_no_other_and_nothing_is_made(witnesses):
    witnesses.registry.faults[CHECKPOINT] = lambda call, honest: error(503, "later")
    alice = witnesses.add(init=False)
    for area, words in (("key", "no key"), ("store", "no store"), ("pins", "503"), ("clock", "not compared")):
        assert words in troubles(alice, area)[1]
    assert [path.name for path in alice.folder.iterdir()] == ["witness.toml"]


def test_wrong_clock_is_a_fault(witnesses, alice):
    later = witnesses.registry.clock.now() + 7_300_000
    witnesses.registry.faults[CHECKPOINT] = lambda call, honest: answer(
        json.loads(honest.body) | {"now": later}
    )
    code, text = troubles(alice, "clock")
    assert (code, "2h behind" in text) == (2, True)


def test_store_that_is_damaged_or_another_keys_is_a_fault(alice, monkeypatch):
    monkeypatch.setenv("WITNESS_KEY", key_text(PrivateKey(), None).decode())
    assert f"another witness key, {alice.key}" in troubles(alice, "store")[1]
    monkeypatch.delenv("WITNESS_KEY")
    with (alice.state / "witness.db").open("r+b") as file:
        file.seek(-4096, 2)
        file.write(b"\xff" * 4096)
    code, text = troubles(alice, "store")
    assert (code, "aside" in text) == (2, True)


def test_rotated_registry_is_a_fault_until_it_is_followed(witnesses, alice):
    SimKeyHistory(witnesses.registry).rotate()
    assert "witness registry follow" in troubles(alice, "pins")[1]
    alice("registry", "follow", "--key", witnesses.registry.key.public_key)
    assert troubles(alice, "pins") == (0, "")


def test_c2sp_log_is_tried_under_its_pinned_key(witnesses, alice):
    log, other = SimLog("example.com/log"), SimLog("example.com/log")
    log.grow(3)
    alice.configure(f'[[log]]\nvkey = "{log.pin.key}"\nurl = "{witnesses.serve(log.handle)}"')
    assert troubles(alice, "pins") == (0, "")
    alice.config.write_text(alice.config.read_text().replace(str(log.pin.key), str(other.pin.key)))
    assert "vkey" in troubles(alice, "pins")[1]


def test_those_who_do_not_answer_give_exit_3_and_no_secret(alice, port):
    closed = f"http://127.0.0.1:{port}"
    alice.configure(f'[[alert]]\nwebhook = "{closed}/s3cret"\n[[publish]]\ngit = "origin"')
    alice.configure(f'[[peer]]\nurl = "{closed}"\nkey = "{PrivateKey().public_key}"')
    alice.configure(f'[[subscriber]]\nname = "registry"\nwebhook = "{closed}/s3cret"')
    result = alice("doctor")
    unreached = [line.split()[1] for line in result.out.splitlines() if line.startswith("unreached")]
    assert (result.code, unreached) == (3, ["peers", "publishers", "publishers", "alerts"])
    assert "s3cret" not in result.out + result.err


def test_shared_store_is_checked_and_left_to_pg_dump(witnesses, tmp_path):
    witnesses.registry.grow()
    alice = witnesses.add(node=f'store = "{server().empty()}"')
    doctor, backup = alice("doctor"), alice("backup", tmp_path / "backup.tar.gz")
    assert (doctor.code, backup.code, "pg_dump" in backup.out) == (0, 0, True)
    assert PASSWORD not in doctor.out + backup.out


def test_a_key_that_git_would_publish_is_a_fault(witnesses, alice):
    git(alice.folder, "init")
    assert troubles(alice, "key") == (0, "")

    def mend():
        [check] = [check for check in alice("doctor", "--json").json["checks"] if check["verdict"] == "fault"]
        command = check["remedy"].removeprefix("Run: ").partition(". If")[0]
        subprocess.run(["sh", "-c", command], check=True, capture_output=True)

    (alice.state / ".gitignore").unlink()  # as in a folder that was copied back, and has not been started
    assert "`git add .` would pick up" in troubles(alice, "key")[1]
    mend()
    assert troubles(alice, "key") == (0, "")

    (alice.folder / "our keys").mkdir()
    (alice.state / "witness-key.pem").rename(alice.folder / "our keys" / "key.pem")
    alice.configure('[key]\nfile = "our keys/key.pem"')
    assert troubles(alice, "key")[0] == 2
    git(alice.folder, "add", "our keys")
    git(alice.folder, "commit", "--message=Oops")
    (alice.folder / ".gitignore").write_text("*.pem\n")  # too late
    code, said = troubles(alice, "key")
    assert (code, "git tracks" in said, "witness key rotate" in said) == (2, True, True)
    mend()
    code, said = troubles(alice, "key")
    assert (code, "history" in said) == (0, True)


def test_what_cannot_be_checked_is_not_called_ok(alice):
    alice.configure(f'[[peer]]\nkey = "{PrivateKey().public_key}"\n[[log]]\nvkey = "{SimLog().vkey}"')
    assert all("not checked" in troubles(alice, area)[1] for area in ("peers", "pins"))


def test_a_ping_alone_tells_nobody_of_a_fork(alice, port):
    alice.configure(f'[[alert]]\nping = "http://127.0.0.1:{port}"')
    assert "nobody would hear" in troubles(alice, "alerts")[1]


def test_a_monitoring_route_is_asked_for_a_log_that_we_witness(witnesses, alice):
    log, served = SimLog(), {}

    async def route(request):
        return served.get(request.url.split("/")[-2], Response(404))

    alice.configure(f'[[log]]\nvkey = "{log.vkey}"')
    alice.configure(f'[[feed]]\nurl = "{witnesses.serve(route)}/{{origin_hash}}/checkpoint"')
    code, text = troubles(alice, "peers")
    assert (code, "no checkpoint" in text) == (0, True)
    served[origin_hash(log.origin)] = Response(200, b"a checkpoint")
    assert troubles(alice, "peers") == (0, "")
    served[origin_hash(log.origin)] = Response(500)
    assert troubles(alice, "peers")[0] == 3


def test_where_only_a_proxy_leads_out_that_is_what_is_tried(witnesses, alice, port, monkeypatch):
    def only_this_machine(host, *more, resolve=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            raise socket.gaierror("no way out")
        return resolve(host, *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_this_machine)
    alice.configure('[[alert]]\nwebhook = "https://hook.test/"')
    alice.configure('[[subscriber]]\nname = "mine"\nwebhook = "https://hook.test/"')
    monkeypatch.setenv("HTTPS_PROXY", witnesses.serve(Receiver()))
    result = alice("doctor")
    assert (result.code, "the proxy of mine accepts a connection" in result.out) == (0, True), result.out
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:s3cret@127.0.0.1:{port}")
    code, text = troubles(alice, "alerts")
    assert (code, "cannot connect to the proxy" in text, "s3cret" in text) == (3, True, False)
