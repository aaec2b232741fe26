"""Repositories, configurations and receivers for the tests of running a node."""

import json
import subprocess
from urllib.parse import urlsplit

from tests.support.outside import program
from witness.config.load import load
from witness.system.http import Response

HOOK = '[[alert]]\nwebhook = "https://hook.example"\n'


def config_in(folder, text):
    (folder / "witness.toml").write_text(text)
    return load(folder / "witness.toml")


def git(folder, *words):
    identity = ["-c", "user.name=operator", "-c", "user.email=operator@example.org"]
    done = subprocess.run(
        [program("git"), *identity, *map(str, words)], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def clone(remote, folder, *options):
    git(remote, "clone", *options, remote.as_uri(), folder)
    return folder


def remote_in(folder, files):
    """A bare repository whose `main` holds `files`."""
    for name, text in files.items():
        (folder / "first" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "first" / name).write_text(text)
    git(folder / "first", "init", "--initial-branch=main")
    git(folder / "first", "add", ".")
    git(folder / "first", "commit", "--message=Start")
    git(folder, "clone", "--bare", "first", "remote.git")
    return folder / "remote.git"


def static(folder):
    """A web server of that folder."""

    async def serve(request):
        path = folder / urlsplit(request.url).path.lstrip("/")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    return serve


class Receiver:
    """A webhook. It keeps the requests that it accepted, and counts those that it did not."""

    def __init__(self):
        self.status = 200
        self.requests = []
        self.refused = 0

    async def __call__(self, request):
        if self.status == 200:
            self.requests.append(request)
        else:
            self.refused += 1
        return Response(self.status)

    @property
    def bodies(self):
        return [json.loads(request.body) for request in self.requests if request.body]

    @property
    def lines(self):
        return [line for body in self.bodies for line in body["lines"]]

    @property
    def events(self):
        return [(alert["event"], alert["kind"]) for alert in self.bodies]
