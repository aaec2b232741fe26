"""A real PostgreSQL server on loopback, started once by each test process that needs it."""

import atexit
import os
import pwd
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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
    def __init__(self, copy_of=None, signal_file=None):
        """A new server, or one from a base backup of `copy_of`. That one waits for `start`."""
        pytest.importorskip("psycopg")
        versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._bin = Path(program("initdb", *versions)).resolve().parent
        self.folder = Path(tempfile.mkdtemp(prefix="witness-postgres-"))
        self._reservation = ExitStack()
        self.port = self._reservation.enter_context(reserved_port())
        self._numbers = copy_of._numbers if copy_of else count()
        self._process = None
        self._as = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        atexit.register(self.remove)
        if copy_of:
            source = f"--dbname={copy_of.url()}"
            self._run(
                "pg_basebackup", source, "--pgdata=data", "--checkpoint=fast", "--no-sync", "--no-manifest"
            )
            (self.folder / "data" / signal_file).touch()
            return
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = [
            "--no-sync",
            "--username=witness",
            "--pwfile=password",
            "--auth=password",
            "--encoding=UTF8",
        ]
        self._run("initdb", *options, "--no-locale", "data")
        self.start()
        # Its text sorts as a dictionary does, unlike SQLite's.
        self.sql(
            "CREATE DATABASE tests TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'",
            self.url("postgres"),
        )

    def _run(self, name, *arguments):
        done = subprocess.run([self._bin / name, *arguments], check=False, capture_output=True, **self._as)
        assert done.returncode == 0, done.stderr.decode()

    def url(self, database="tests"):
        return f"postgresql://witness:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def empty(self):
        """The URL of a new, empty place for a store. A schema is made much faster than a database."""
        name = f"store{next(self._numbers)}"
        self.sql(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def owned(self):
        """The URL of a new database, for an owner with no other privilege."""
        name = f"owner{next(self._numbers)}"
        self.sql(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        self.sql(f"CREATE DATABASE {name} OWNER {name}")
        return self.url(name).replace("//witness:", f"//{name}:")

    def here(self, url):
        """The URL that a store of another server has on this copy of it."""
        return re.sub(r"(?<=@127\.0\.0\.1:)[0-9]+", str(self.port), url)

    def lose(self, url):
        """Leave the place of a store as it was before the store was made."""
        [(schema,)] = self.sql("SELECT current_schema", url)
        self.sql(f"DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}", url)

    def dump(self, url):
        """Back a store up with `pg_dump`. Gives a function that puts the backup in the store's place."""
        path = self.folder / f"dump{next(self._numbers)}"
        [(schema,)] = self.sql("SELECT current_schema", url)
        self._run("pg_dump", f"--dbname={url}", f"--table={schema}.*", "--format=custom", f"--file={path}")
        return lambda: self._run("pg_restore", f"--dbname={url}", "--clean", "--single-transaction", path)

    @contextmanager
    def standby(self, *, synchronous, name="standby"):
        """A server that streams from this one. With `synchronous`, every commit here waits for it."""
        with Postgres(self, "standby.signal") as standby:
            standby.start(primary_conninfo=f"{self.url()}?application_name={name}", cluster_name=name)
            streams = (
                f"SELECT 1 FROM pg_stat_replication WHERE application_name = '{name}' AND state = 'streaming'"
            )
            wait_for(lambda: self.sql(streams), "the standby to stream")
            with self.waiting_for(name) if synchronous else nullcontext():
                yield standby

    @contextmanager
    def waiting_for(self, standbys):
        """With this as `synchronous_standby_names`."""

        def set_to(value):
            self.sql(f"ALTER SYSTEM SET synchronous_standby_names = '{value}'")
            self.sql("SELECT pg_reload_conf()")
            wait_for(lambda: self.sql("SHOW synchronous_standby_names") == [(value,)], "the setting")

        set_to(standbys)
        try:
            yield
        finally:
            set_to("")

    def catch_up(self, primary):
        [(end,)] = primary.sql("SELECT pg_current_wal_flush_lsn()")
        wait_for(lambda: self.sql(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{end}'"), "the replay")

    def promote(self):
        self._run("pg_ctl", "promote", "--pgdata=data", "--no-wait")
        self._await_writes()

    @contextmanager
    def recovered(self):
        """A server that archive recovery has brought to this moment, as for a point in time."""
        with Postgres(self, "recovery.signal") as copy:
            copy.start(restore_command="false", synchronous_standby_names="")
            copy._await_writes()
            yield copy

    def _await_writes(self):
        wait_for(lambda: self.sql("SELECT 1 WHERE NOT pg_is_in_recovery()"), "the end of recovery")

    def sql(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            connection.execute("SET synchronous_commit = local")
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def start(self, **more):
        import psycopg

        if more:  # a server in recovery cannot be serializable
            more["default_transaction_isolation"] = "repeatable read"
        settings = [f"--{name}={value}" for name, value in (_SETTINGS | more).items()]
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

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def remove(self):
        atexit.unregister(self.remove)
        if self._process:
            self.crash()
        self._reservation.close()
        shutil.rmtree(self.folder)


server = cache(Postgres)
