"""`witness service`, with the real useradd, runuser and `systemctl enable`, on a machine of the test's own."""

import json
import os
import re
import sys
import zipfile

import pytest

from tests.docs.pages import blocks
from tests.ops.support import Receiver
from tests.support.machine import Machine
from tests.support.outside import ROOT
from witness.admin.service import layout
from witness.admin.templates import template
from witness.core.ed25519 import PrivateKey
from witness.system.keytext import key_text

WITNESS = "/opt/witness/bin/witness"
INSTALL, UNINSTALL = f"{WITNESS} service install", f"{WITNESS} service uninstall"
HOST = "--host w.example.net"
CADDYFILE = "/etc/caddy/Caddyfile"
PACKAGED = "# The Caddyfile\n\n:80 {\n\t# The site\n\troot * /usr/share/caddy\n\n\tfile_server\n}\n"
KEPT = ("/etc/witness", "/var")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "root").with_witness()


@pytest.fixture
def install(witnesses):
    registry = witnesses.registry
    registry.grow(3)
    where = f"--registry {registry.origin} --registry-key={registry.key.public_key}"
    return f"{INSTALL} {where} --url {witnesses.registry_url}"


@pytest.fixture
def caddy(machine):
    machine.add_program("caddy")
    machine.write("/etc/systemd/system/caddy.service", "[Install]\nWantedBy=multi-user.target\n")


def enabled(machine):
    return {path.name for path in machine.at(layout.UNITS).glob("*.wants/*")}


def run_round(machine):
    """As the installed unit says, short of its sandbox. Gives the sizes that are then countersigned."""
    unit = machine.at(layout.UNITS / layout.ROUND).read_text()
    said = dict(re.findall(r"(?m)^(\w+)=(.*)", unit))
    name, path = said["LoadCredential"].split(":")
    variables = " ".join(re.findall(r"(?m)^Environment=(.*)", unit))
    machine.ok(
        f"install -D -m 400 -o {said['User']} {path} /run/credentials/{name}; cd {said['WorkingDirectory']}\n"
        f"runuser -u {said['User']} -- env CREDENTIALS_DIRECTORY=/run/credentials {variables} {said['ExecStart']}"
    )
    lines = machine.at("/var/lib/witness/public/registry.example/latest.jsonl").read_text().splitlines()
    return [line["tree_size"] for line in map(json.loads, lines) if line["witness_sig"]]


def sites(machine):
    adapted = json.loads(machine.ok(f"caddy adapt --config {CADDYFILE}", {"HOME": "/tmp"}))
    routes = [route for server in adapted["apps"]["http"]["servers"].values() for route in server["routes"]]
    return {
        host: json.dumps(route)
        for route in routes
        for match in route.get("match", ())
        for host in match["host"]
    }


def test_it_installs_again_uninstalls_and_goes_on_signing(machine, install, witnesses, caddy):
    machine.write(CADDYFILE, PACKAGED)
    before = machine.files()
    planned = machine.ok(f"{install} {HOST} --dry-run")
    assert (machine.files(), machine.told()) == (before, [])

    done = machine.ok(f"umask 077; {install} {HOST}")
    assert done.startswith(planned.partition("\n\n")[0]) and "signs its heads under the pinned key" in done
    assert enabled(machine) == {"witness.service", "caddy.service"}
    assert {"restart witness.service", "reload-or-restart caddy.service"} <= set(machine.told())
    assert "127.0.0.1:7916" in sites(machine)["w.example.net"]
    assert machine.ok("stat -c '%n %a %U %G' /etc/witness/* /var/lib/witness").splitlines() == [
        "/etc/witness/witness.key 600 root root",
        "/etc/witness/witness.toml 640 root witness",
        "/var/lib/witness 755 witness witness",
    ]
    assert "witness" not in machine("systemd-analyze verify /etc/systemd/system/witness*").err
    assert run_round(machine) == [3]

    installed = machine.files("/etc", "/local")
    for again in (f"{install} {HOST}", INSTALL):
        assert "write" not in machine.ok(again).partition("doctor")[0]
    assert machine.files("/etc", "/local") == installed and "restart witness.service" not in machine.told()

    kept = machine.files(*KEPT)
    machine.ok("witnessctl service uninstall")
    assert (machine.files(*KEPT), enabled(machine)) == (kept, {"caddy.service"})
    assert machine.at(CADDYFILE).read_text() == PACKAGED
    assert not [*machine.at(layout.UNITS).glob("witness*"), *machine.at("/local/sbin").iterdir()]
    assert "not installed" in machine.ok(UNINSTALL)

    machine.ok(INSTALL)
    witnesses.registry.grow(2)
    assert run_round(machine) == [3, 5]


def test_the_timer_stays_the_timer_and_never_runs_beside_the_daemon(machine, install):
    assert "opens no port" in machine(f"{install} --timer {HOST}").err
    machine.ok(f"{install} --timer")
    machine.ok(INSTALL)
    assert enabled(machine) == {"witness-once.timer"}
    assert "public_url" not in machine.at(layout.CONFIG).read_text()
    machine.ok(f"{INSTALL} --daemon")
    assert enabled(machine) == {"witness.service"}
    assert "disable --now witness-once.timer" in machine.told()


def test_it_waits_for_the_clock_only_where_something_will_set_it(machine, install):
    assert "time-wait-sync" not in machine.ok(f"{install} --dry-run")
    machine.write("/etc/systemd/system/systemd-timesyncd.service", "[Install]\nWantedBy=sysinit.target\n")
    machine.ok("systemctl enable systemd-timesyncd.service")
    assert "systemctl enable systemd-time-wait-sync.service" in machine.ok(f"{install} --dry-run")


def test_somebodys_caddyfile_is_left_alone(machine, install, caddy):
    machine.write(CADDYFILE, theirs := "blog.example.net {\n\trespond hello\n}\n")
    [line] = re.findall(r"Add the line `(.*?)`", machine.ok(f"{install} {HOST}"))
    assert machine.at(CADDYFILE).read_text() == theirs and "caddy" not in " ".join(machine.told())
    machine.write(CADDYFILE, theirs := f"{theirs}{line}\n")
    assert "Take the import" in machine.ok(UNINSTALL)
    assert machine.at(CADDYFILE).read_text() == theirs
    assert set(sites(machine)) == {"blog.example.net", "w.example.net"}


def test_a_site_for_another_host_is_kept_and_said_to_need_the_new_one(machine, install, caddy):
    machine.write(path := "/etc/caddy/witness.caddy", site := template("Caddyfile"))
    assert f"Put w.example.net in the place of the host in {path}" in machine.ok(
        f"{install} {HOST} --dry-run"
    )
    machine.write(path, site.replace("witness.example.org", "w.example.net"))
    assert "in the place of the host" not in machine.ok(f"{install} {HOST} --dry-run")


def test_an_installation_by_hand_is_taken_over_and_an_edited_unit_is_saved(machine, install, caddy):
    machine.ok(f"{install} {HOST}")
    machine.write(CADDYFILE, by_hand := template("Caddyfile").replace("witness.example.org", "w.example.net"))
    machine.write(unit := layout.UNITS / layout.DAEMON, edited := template(layout.DAEMON) + "# mine\n")
    machine.told()
    machine.ok(f"{INSTALL} {HOST}")
    assert machine.at(CADDYFILE).read_text() == by_hand
    assert (machine.at(unit).read_text(), machine.at(f"{unit}.old").read_text()) == (
        template(unit.name),
        edited,
    )
    assert "restart witness.service" in machine.told()


@pytest.mark.parametrize(
    ("path", "text", "options", "cause"),
    [
        (
            "/etc/systemd/system/witness.service",
            "[Service]\nExecStart=/bin/omniwitness\n",
            "",
            "another program's",
        ),
        (
            "/etc/passwd",
            "root:x:0:0::/:/bin/sh\nwitness:x:1000:0::/home/witness:/bin/sh\n",
            "",
            "/home/witness",
        ),
        ("/var/lib/witness/public/state.json", "{}", "", "but no key"),
        ("/etc/witness/witness.toml", template("service.toml"), "", "does not have that registry"),
        ("/etc/witness/witness.toml", "[node\n", "", "not valid TOML"),
        (CADDYFILE, PACKAGED, HOST, "needs Caddy"),
        (CADDYFILE, PACKAGED, "--host 'a.example {'", "bare name"),
    ],
    ids=["unit", "user", "records", "configuration", "broken", "no caddy", "host"],
)
def test_what_is_in_the_way_is_refused_before_anything_changes(machine, install, path, text, options, cause):
    machine.write(path, text)
    before, result = machine.files(), machine(f"{install} {options}")
    assert (result.code, cause in result.err, machine.files()) == (2, True, before), result.err


def test_it_needs_root_and_systemd_except_to_show_the_steps(machine, install):
    stranger = "setpriv --reuid 1000 --regid 1000 --clear-groups"
    assert "needs root" in machine(f"{stranger} {install}").err
    assert "useradd" in machine.ok(f"{stranger} {install} --dry-run")
    machine.at("/run/systemd/system").rmdir()
    assert "does not run systemd" in machine(install).err


def test_a_key_that_may_have_signed_is_given_no_empty_store(machine, install):
    machine.write(layout.KEY, key := key_text(PrivateKey(), None).decode())
    result = machine(install)
    assert (result.code, "not started" in result.err, enabled(machine)) == (2, True, set())
    assert not any(machine.at(layout.DATA).iterdir())
    machine.ok(f"witnessctl init; {INSTALL}")
    assert (machine.at(layout.KEY).read_text(), machine.at(layout.KEY).stat().st_mode & 0o777) == (key, 0o600)


@pytest.mark.parametrize(
    "place",
    [
        "cd /home/me/mine;",
        "cd /home/me;",
        "SUDO_USER=me",
        "WITNESS_CONFIG=/home/me/mine/witness.toml",
    ],
)
def test_beside_a_witness_it_makes_no_second_one_unless_told_to(machine, install, place):
    machine.write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nme:x:1000:0::/home/me:/bin/sh\n")
    machine.write("/home/me/mine/witness.toml", "")
    machine.at("/home/me/mine/state").mkdir()
    before, result = machine.files(), machine(f"{place} {install}")
    assert (result.code, result.out, machine.files()) == (2, "", before)
    assert "/home/me/mine/witness.toml" in result.err and "second witness" in result.err
    assert "a new key" in machine.ok(f"{place} {install} --new-key --dry-run")


def test_an_example_configuration_is_no_witness(machine, install):
    machine.write("/tmp/source/config/witness.toml", "")
    assert "a new key" in machine.ok(f"cd /tmp/source; {install} --dry-run")


def test_the_guides_way_across_keeps_the_key_and_all_that_it_signed(machine, install, witnesses):
    page = ROOT / "docs/witness/install-as-a-service.md"
    [save], [restore] = ([b for b in blocks(page, "sh") if word in b] for word in ("backup", "restore"))
    machine.at("/root/mine").mkdir(parents=True)
    shell = 'sudo() { "$@"; }; HOME=/root PATH=$PATH:/opt/witness/bin; cd ~/mine\n'
    machine.ok(f"{shell}{install.replace('service install', 'init')}; witness once")
    key = json.loads(machine.ok(f"{shell}witness key show --json"))["public_key"]
    assert "second witness" in machine(shell + install).err

    machine.ok(shell + save)
    assert "not started" in machine(shell + install).err and enabled(machine) == set()
    machine.ok(shell + restore)
    assert enabled(machine) == {"witness.service"}
    assert json.loads(machine.ok("witnessctl key show --json"))["public_key"] == key
    witnesses.registry.grow(2)
    assert run_round(machine) == [3, 5]


def test_a_run_that_was_cut_short_goes_on_but_only_with_its_own_key(machine, install):
    machine.write("/local/bin/runuser", "#!/bin/sh\necho no room >&2; exit 1\n", 0o755)
    result = machine(install)
    assert (result.code, "no room" in result.err, enabled(machine)) == (2, True, set())
    machine.at("/local/bin/runuser").unlink()
    made = machine.at(layout.KEY).read_text()
    machine.write(layout.KEY, key_text(PrivateKey(), None).decode(), 0o600)
    assert "not started" in machine(install).err
    machine.write(layout.KEY, made, 0o600)
    machine.ok(install)
    assert run_round(machine) == [3]


def test_from_another_place_it_installs_its_source_in_opt(tmp_path, install):
    """With a wheel that starts the code under test, so that pip needs no index."""
    machine = Machine(tmp_path / "root")
    about, wheel = "witness_node-1.dist-info", "/tmp/witness_node-1-py3-none-any.whl"
    with zipfile.ZipFile(machine.at(wheel), "w") as archive:
        archive.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: witness-node\nVersion: 1\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{about}/entry_points.txt", "[console_scripts]\nwitness = witness.cli:main\n")
        archive.writestr("borrowed.pth", "\n".join(path for path in sys.path if "site-packages" in path))
        archive.writestr(f"{about}/RECORD", "")
    elsewhere = install.replace(WITNESS, f"{sys.executable} -m witness")
    machine.ok(f"umask 077; {elsewhere} --source {wheel}", {"PIP_NO_INDEX": "1"})
    assert machine.at("/opt/witness/bin/witness").is_file() and run_round(machine) == [3]


def test_witnessctl_adds_as_root_what_it_has_tried_as_the_service(machine, install, witnesses):
    machine.ok(install)
    machine.ok("install -d -o witness /srv/www; install -d /srv/roots; git init --quiet --bare /srv/w.git")
    machine.ok("chown -R witness /srv/w.git")
    machine.told()
    assert machine("witnessctl publish add -- cp -r '{public_dir}/.' /srv/roots").code == 3
    assert machine.told() == []
    machine.ok("witnessctl publish add -- sh -c 'cp -r $WITNESS_PUBLIC_DIR/. /srv/www; id -un >/srv/www/who'")
    machine.ok("witnessctl publish add --git /srv/w.git")
    machine.ok(f"echo {witnesses.serve(hook := Receiver())}/t0ken | witnessctl alerts add -")
    machine.ok(f"witnessctl peers add {witnesses.add('bob').start().url}")
    assert machine.told() == ["reload witness.service"] * 4
    assert machine.at("/srv/www/who").read_text() == "witness\n"
    assert machine.ok("find /var/lib/witness ! -user witness") == ""
    assert (
        machine.ok("stat -c '%a %U %G' /etc/witness/witness.toml /etc/witness/secrets/*.url").split("\n")[:2]
        == ["640 root witness"] * 2
    )
    assert run_round(machine) == [3]
    assert "witness_sig" in machine.ok(
        "runuser -u witness -- git -C /srv/w.git show main:registry.example/latest.jsonl"
    )
    machine.ok("witnessctl alerts test")
    assert len(hook.bodies) == 2

    machine.ok("cd /var/lib/witness; mv state moved; runuser -u witness -- ln -s /srv/roots state")
    assert machine("witnessctl publish add -- true").code == 2
    assert not any(machine.at("/srv/roots").iterdir())


def test_the_templates_are_in_the_package_once_and_name_the_layout():
    linked = [*(ROOT / "systemd").iterdir(), ROOT / "config/witnessctl", ROOT / "config/service.toml"]
    assert {path.resolve().parent for path in linked} == {ROOT / "witness/admin/templates"}
    for name in (layout.DAEMON, layout.ROUND, "witnessctl"):
        for place in (layout.PROGRAM, layout.DATA, layout.CONFIG, layout.KEY):
            assert os.fspath(place) in template(name)
