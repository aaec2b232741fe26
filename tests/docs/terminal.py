"""A reader's terminal. The manual names real hosts and keys, and a stand-in takes the place of each."""

import os
import re
import subprocess
import sys
from pathlib import Path

_LOG_LINE = re.compile(r'(?m)^\{.*"level": "(?:debug|info|warning|error)", "timestamp": .*\n')
_HOST = re.compile(r"\bhttps?://([\w.-]+)")


class Terminal:
    def __init__(self, home, variables):
        self.home = self.folder = home
        home.mkdir()
        self.stand_ins = {"/home/me": str(home)}  # as shown -> as run
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.variables = {"PATH": path, "HOME": str(home), "LANG": "C.UTF-8", "PYTHONUNBUFFERED": "1"}
        self.variables |= {"PYTHONPATH": os.environ.get("PYTHONPATH", "")} | variables

    def real(self, text):
        return _replace(text, self.stand_ins)

    def shown(self, text):
        return _replace(text, {real: shown for shown, real in self.stand_ins.items()})

    def save(self, name, text, append=False):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{path.read_text()}\n{self.real(text)}" if append else self.real(text))

    def run(self, command):
        """The exit code, and what it printed but for log lines. The folder and the variables carry over."""
        command, kept = self.real(command), self.home.with_name("variables")
        self._stand_in_for_configurations()
        _refuse_real_hosts(command)
        done = subprocess.run(
            ["bash", "-auo", "pipefail", "-c", f"{command}\ncode=$?; env -0 > {kept}; exit $code"],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        self.variables = dict(item.split("=", 1) for item in kept.read_text().split("\0") if item)
        self.folder = Path(self.variables["PWD"])
        lines = _LOG_LINE.sub("", self.shown(done.stdout)).splitlines()
        return done.returncode, "".join(f"{line.rstrip()}\n" for line in lines)

    def must(self, command):
        code, output = self.run(command)
        assert code == 0, output
        return output

    def start(self, command):
        self._stand_in_for_configurations()
        with self.home.with_name("background.log").open("a") as log:
            words = ["bash", "-c", f"exec {self.real(command)}"]
            return subprocess.Popen(words, cwd=self.folder, env=self.variables, stdout=log, stderr=log)

    def _stand_in_for_configurations(self):
        """`init --preset` and `log add` write real hosts, and make no request."""
        for path in self.home.rglob("*.toml"):
            if (text := self.real(path.read_text())) != path.read_text():
                path.write_text(text)
            _refuse_real_hosts(re.sub(r"(?m)^#.*", "", text))


def _replace(text, table):
    longest_first = sorted(table, key=len, reverse=True)
    return re.sub("|".join(map(re.escape, longest_first)), lambda found: table[found[0]], text)


def _refuse_real_hosts(text):
    assert [
        host for host in _HOST.findall(text) if not host.endswith((".example", ".test", "127.0.0.1"))
    ] == []
