import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.command import wait_for, witness
from tests.support.outside import program
from witness.config.load import load


class Home:
    """A folder with a configuration."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "witness.toml"
        self.state, self.public = folder / "state", folder / "public"
        self.key_file = self.state / "witness-key.pem"
        folder.mkdir(exist_ok=True)
        self.configure()

    def configure(self, text=""):
        self.path.write_text(f'[node]\nname = "witness.example"\n{text}\n')
        return self

    @property
    def config(self):
        return load(self.path)

    def __call__(self, *arguments):
        return witness("--config", self.path, *arguments)


@pytest.fixture(autouse=True)
def no_inherited_keys(monkeypatch):
    for name in ("WITNESS_KEY", "WITNESS_KEY_PASSPHRASE", "CREDENTIALS_DIRECTORY", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def new_home(tmp_path):
    return lambda name: Home(tmp_path / name)


@pytest.fixture
def home(new_home):
    return new_home("home")


class Agent:
    def __init__(self, folder):
        self.folder = folder
        self.socket = folder / "agent"
        self.process = subprocess.Popen(
            [program("ssh-agent"), "-D", "-a", self.socket], stdout=subprocess.DEVNULL
        )
        wait_for(lambda: self.ssh_add("-l").returncode == 1, "ssh-agent")

    def ssh_add(self, *arguments):
        command = [program("ssh-add"), *arguments]
        return subprocess.run(command, env={"SSH_AUTH_SOCK": str(self.socket)}, capture_output=True)

    def add(self, name):
        """Make a key and load it. Gives the line of its .pub file."""
        path = self.folder / name
        subprocess.run(
            [program("ssh-keygen"), "-qt", "ed25519", "-N", "", "-C", name, "-f", path], check=True
        )
        self.ssh_add(path).check_returncode()
        return path.with_suffix(".pub").read_text().strip()

    def stop(self):
        self.process.terminate()
        self.process.wait()


@pytest.fixture
def agent():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        agent = Agent(Path(folder))
        yield agent
        agent.stop()
