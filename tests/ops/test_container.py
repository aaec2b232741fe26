"""The Containerfile and the compose file, as far as they go with no container engine."""

import json
import re
import shlex
import signal
import subprocess

import pytest

from tests.support.command import wait_for
from tests.support.machine import PATH, Machine
from tests.support.outside import ROOT, program

LINES = re.findall(r"(?m)^([A-Z]+) (.*)", (ROOT / "Containerfile").read_text().replace("\\\n", ""))
SAID = dict(LINES)
VOLUME = SAID["VOLUME"]


@pytest.fixture(scope="module")
def compose():
    words = [program("docker-compose"), "--file", ROOT / "compose.yaml", "config", "--format", "json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]["witness"]


class Container:
    """A new root folder, in which the image's user is made as its RUN line says."""

    def __init__(self, root, port):
        self._port = str(port)
        self.machine = Machine(root).with_witness()
        self.machine.ok(next(text for word, text in LINES if word == "RUN" and "useradd" in text))
        self._env = dict(
            self._local(text).replace("$PATH", PATH).split("=") for word, text in LINES if word == "ENV"
        )
        self._env["HOME"] = VOLUME

    def _local(self, text):
        return text.replace("0.0.0.0", "127.0.0.1").replace(SAID["EXPOSE"], self._port)

    def _as_user(self, words):
        user, group = SAID["USER"].split(":")
        dropping = f"setpriv --reuid {user} --regid {group} --clear-groups --no-new-privs --bounding-set -all"
        return f"cd {SAID['WORKDIR']}; exec {dropping} {shlex.join(words)}"

    def run(self, *words):
        words = [*json.loads(SAID["ENTRYPOINT"]), *(map(str, words) if words else json.loads(SAID["CMD"]))]
        return subprocess.Popen(self.machine.words(self._as_user(words), self._env))

    def is_healthy(self):
        check = json.loads(self._local(SAID["HEALTHCHECK"].partition("CMD")[2]))
        return self.machine(self._as_user(check), self._env).code == 0

    def signed(self):
        latest = self.machine.at(VOLUME) / "public/registry.example/latest.jsonl"
        lines = latest.read_text().splitlines() if latest.exists() else []
        return [line["tree_size"] for line in map(json.loads, lines) if line["witness_sig"]]


def test_the_compose_file_keeps_the_one_volume_and_opens_no_public_port(compose):
    assert [(volume["type"], volume["target"]) for volume in compose["volumes"]] == [("volume", VOLUME)]
    assert [(port["host_ip"], str(port["target"])) for port in compose["ports"]] == [
        ("127.0.0.1", SAID["EXPOSE"])
    ]
    assert (ROOT / compose["build"]["dockerfile"]).is_file() and "user" not in compose


def test_the_builder_gets_what_is_copied_and_nothing_else():
    copied = {
        name for word, text in LINES if word == "COPY" and "--from" not in text for name in text.split()[:-1]
    }
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules and {rule[1:] for rule in rules if rule.startswith("!")} == copied
    assert all((ROOT / name).exists() for name in copied)


def test_a_new_container_on_the_same_volume_goes_on_signing(tmp_path, witnesses, port):
    registry, first = witnesses.registry, Container(tmp_path / "first", port)
    assert (first.run().wait(), list(first.machine.at(VOLUME).iterdir())) == (2, [])
    where = ("--registry", registry.origin, f"--registry-key={registry.key.public_key}")
    assert first.run("init", *where, "--url", witnesses.registry_url).wait() == 0
    assert first.machine.at(VOLUME).joinpath("state/witness-key.pem").stat().st_uid != 0

    def serve(container, sizes, ending):
        registry.grow(2)
        assert not container.is_healthy()
        daemon = container.run()
        try:
            wait_for(lambda: container.signed() == sizes, "a countersignature")
            assert container.is_healthy()
        finally:
            daemon.send_signal(ending)
            daemon.wait()

    serve(first, [2], signal.SIGKILL)
    second = Container(tmp_path / "second", port)
    first.machine.at(VOLUME).replace(second.machine.at(VOLUME))
    serve(second, [2, 4], signal.SIGTERM)
