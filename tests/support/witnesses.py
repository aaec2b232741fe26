"""Witnesses as an operator has them: a folder, a configuration, commands and a daemon."""

import json
import os
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import ExitStack

from tests.support.command import WITNESS, wait_for, witness, witness_process
from witness.sim.registry import SimRegistry
from witness.sim.server import reserved_port, serving_in_thread
from witness.system.http import Response
from witness.system.urls import folder_of

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http(url, body=None, headers=None):
    """GET, or POST with a body (bytes, or anything else as JSON)."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        answer = _OPENER.open(urllib.request.Request(url, data, headers or {}), timeout=60)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    with answer:
        return Response(answer.status, answer.read(), {name.lower(): v for name, v in answer.headers.items()})


class Witnesses(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.registry = SimRegistry()
        self.registry_url = self.serve(self.registry.handle)

    def serve(self, handler):
        """Put an `async handler(Request) -> Response` on loopback until the test ends, and give its URL."""
        return self.enter_context(serving_in_thread(handler))

    def add(self, name="alice", *, node="", registry="", more="", init=True):
        """`node`, `registry` and `more` are TOML to add. With `registry=None`, it watches none."""
        made = Witness(self, name)
        text = f'[node]\nname = "{name}"\nlisten = "127.0.0.1:{made.port}"\n{node}\n'
        if registry is not None:
            text += (
                f'[[registry]]\norigin = "{self.registry.origin}"\nkey = "{self.registry.key.public_key}"\n'
            )
            text += f'url = "{self.registry_url}/for/{name}"\n'
            text += f"{'' if 'poll' in registry else 'poll = ' + json.dumps('200ms')}\n{registry}\n"
        made.config.write_text(f"{text}\n{more}\n")
        self.callback(made.kill)
        if init:
            result = made("init", "--json")
            assert result.code == 0, result.err
            made.key = result.json["public_key"]
        return made


class Witness:
    def __init__(self, witnesses, name):
        self.folder = witnesses.folder / name
        self.folder.mkdir()
        self.config = self.folder / "witness.toml"
        self.state, self.public = self.folder / "state", self.folder / "public"
        self.day_files = self.public / folder_of(witnesses.registry.origin)
        self.log = self.folder / "daemon.log"
        self.port = witnesses.enter_context(reserved_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def __call__(self, *arguments):
        """A command in this process. Not for use inside a running event loop."""
        return witness("--config", self.config, *arguments)

    def in_process_of_its_own(self, *arguments, env=None):
        return witness_process("--config", self.config, *arguments, env=env)

    def configure(self, toml):
        self.config.write_text(f"{self.config.read_text()}\n{toml}\n")

    def add_peer(self, other):
        self.configure(f'[[peer]]\nurl = "{other.url}"\nkey = "{other.key}"')

    def start(self, env=None, *, wait=True):
        with self.log.open("a") as log:
            command = [*WITNESS, "--config", str(self.config), "run"]
            self.process = subprocess.Popen(command, stderr=log, env=os.environ | (env or {}))
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return http(f"{self.url}/healthz").status == 200
            except OSError:
                return False

        wait_for(ready, "the daemon to be ready")
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def get(self, route):
        answer = http(self.url + route)
        assert answer.status == 200, answer
        return json.loads(answer.body)

    def post(self, route, body, headers=None):
        return http(self.url + route, body, headers)

    def sizes(self):
        return {log["log"]: log["tree_size"] for log in self.get("/v1/status")["logs"]}

    def lines(self):
        """All that its day files hold, oldest first."""
        paths = sorted(self.day_files.glob("????-??-??.jsonl"))
        return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
