"""`python -m tests.support.crashing N ARGS` is `witness ARGS`, killed with SIGKILL at its Nth write boundary.

The boundaries are just before and just after each commit that changes the store, and each file replacement.
With N = 0 it is not killed, and prints how many there were.
"""

import atexit
import itertools
import os
import signal
import sys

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
    os.replace = around(os.replace)
    atexit.register(lambda: print(next(count) - 1))


if __name__ == "__main__":
    arm(int(sys.argv[1]))
    sys.exit(execute(sys.argv[2:]))
