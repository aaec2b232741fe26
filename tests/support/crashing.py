"""`python -m tests.support.crashing ARGS` runs `witness ARGS` once for each number N on standard input.

Each run is a process of its own, killed with SIGKILL at its Nth write boundary, and its exit code is printed.
The boundaries are just before and just after each commit that changes the store, and each write of a file.
"""

import itertools
import os
import signal
import sys

import witness.node.cluster
import witness.node.node
import witness.page
import witness.system.client  # noqa: F401  (these, so that a forked run starts at once)
from witness.cli import execute
from witness.store.sqlite import SqliteConnection


def arm(fatal):
    count = itertools.count(1)

    def boundary():
        if next(count) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    def around(action, matters=lambda *_: True):
        def wrapped(*arguments):
            counted = matters(*arguments)
            counted and boundary()
            result = action(*arguments)
            counted and boundary()
            return result

        return wrapped

    def changed(connection):
        before, connection.changes = getattr(connection, "changes", 0), connection._db.total_changes
        return connection.changes != before

    SqliteConnection.commit = around(SqliteConnection.commit, changed)
    os.replace, os.fdatasync = around(os.replace), around(os.fdatasync)


def run_until(boundary, arguments):
    if not (pid := os.fork()):
        os.dup2(2, 1)
        arm(boundary)
        os._exit(execute(arguments))
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    for line in sys.stdin:
        print(run_until(int(line), sys.argv[1:]), flush=True)
