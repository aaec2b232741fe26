"""Root edits the service's configuration, but whatever is tried has to work for the service's own user."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from witness.config.schema import Config


def node_owner(config: Config) -> tuple[int, int]:
    """The user and the group that the node runs as."""
    with suppress(FileNotFoundError):
        status = config.node.state_dir.lstat()  # a link of the node's own making must not lead to root
        status = status if status.st_uid else config.node.state_dir.stat()
        return status.st_uid, status.st_gid
    return os.geteuid(), os.getegid()


@contextmanager
def as_node(config: Config) -> Iterator[None]:
    """Only this process can go back: a program that it starts meanwhile does not inherit the saved id."""
    uid, gid = node_owner(config)
    if os.geteuid() or not uid:
        yield
        return
    users, groups, others, variables = os.getresuid(), os.getresgid(), os.getgroups(), dict(os.environ)
    try:
        os.setgroups([])
        with suppress(KeyError):  # a container's user may have no name
            user = pwd.getpwuid(uid)
            os.initgroups(user.pw_name, gid)
            os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, 0)
        yield
    finally:
        os.setresuid(*users)
        os.setresgid(*groups)
        os.setgroups(others)
        os.environ.clear()
        os.environ.update(variables)
