"""A real PostgreSQL server on loopback, started once by each test process that needs it."""

import atexit
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from tests.support.command import wait_for
from tests.support.outside import program
from witness.sim.server import reserved_port

PASSWORD = "hunter2-Secret"

# The server's defaults are the wrong ones on purpose: the driver has to set its own.
_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "shared_buffers": "16MB",
    "dynamic_shared_memory_type": "mmap",
    "synchronous_commit": "off",
    "wal_writer_delay": "10s",
    "default_transaction_isolation": "serializable",
}

# Also when the test process is killed.
_ENDS_WITH_US = ["setpriv", "--pdeathsig", "QUIT"] if shutil.which("setpriv") else []


class Postgres:
    def __init__(self):
        pytest.importorskip("psycopg")
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin = Path(program("initdb", *versions)).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="witness-postgres-"))
        self._reservation = ExitStack()
        self.port = self._reservation.enter_context(reserved_port())
        self._numbers = count()
        self._process = None
        self._as = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        atexit.register(self._remove)
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = [
            "--no-sync",
            "--username=witness",
            "--pwfile=password",
            "--auth=password",
            "--encoding=UTF8",
        ]
        subprocess.run(
            [self._bin / "initdb", *options, "--no-locale", "data"],
            check=True,
            capture_output=True,
            **self._as,
        )
        self.start()
        # Its text sorts as a dictionary does, unlike SQLite's.
        self.sql(
            "CREATE DATABASE tests TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'",
            self.url("postgres"),
        )

    def url(self, database="tests"):
        return f"postgresql://witness:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def empty(self):
        """The URL of a new, empty place for a store. A schema is made much faster than a database."""
        name = f"store{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            connection.execute("SET synchronous_commit = local")
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        import psycopg

        settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        with (self.folder / "log").open("a") as log:
            command = [self._bin / "postgres", "-D", "data", "-p", str(self.port), *settings]
            self._process = subprocess.Popen([*_ENDS_WITH_US, *command], stdout=log, stderr=log, **self._as)

        def answers():
            assert self._process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError):
                return self.sql("SELECT 1", self.url("postgres"))

        wait_for(answers, "PostgreSQL to start")

    def crash(self):
        """Every process of the server exits at once, and what it held only in memory is lost."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def _remove(self):
        if self._process:
            self.crash()
        self._reservation.close()
        shutil.rmtree(self.folder)


server = cache(Postgres)
