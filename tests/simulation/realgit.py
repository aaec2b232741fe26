"""The real git program and a bare repository, in the place of `git.Repository`, to show that it is faithful."""

import io
import os
import subprocess
import tarfile

from witness.system.process import Finished

_VARIABLES = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull, "PATH": os.environ["PATH"]}
_AUTHOR = ("-c", "user.name=operator", "-c", "user.email=operator@example.org")


class Repository:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir()
        self._git("init", "--bare", "--initial-branch=main")
        first = self._git(*_AUTHOR, "commit-tree", "-m", "Begin", self._git("mktree").strip())
        self._git("update-ref", "refs/heads/main", first.strip())

    def _git(self, *words):
        options = {"cwd": self._folder, "env": _VARIABLES, "input": b"", "capture_output": True}
        return subprocess.run(["git", *words], check=True, **options).stdout

    @property
    def tip(self):
        return (self._folder / "refs/heads/main").read_text()

    def files(self):
        if not self._git("ls-tree", "main"):
            return {}
        with tarfile.open(fileobj=io.BytesIO(self._git("archive", "main"))) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}

    def clone(self, folder):
        self._git("clone", "--no-local", self._folder, folder)

    def run(self, words, folder, stdin, variables):
        options = {"cwd": folder, "env": _VARIABLES | variables, "input": stdin, "capture_output": True}
        done = subprocess.run(["git", *words], check=False, **options)
        return Finished(done.returncode, done.stdout.decode(), done.stderr.decode())
