import socket
from contextlib import ExitStack

import pytest


@pytest.fixture
def connect():
    """Opens raw connections to a witness, which stay open until the test ends."""
    with ExitStack() as stack:

        def open_one(node, data=b"", source="127.0.0.1"):
            caller = stack.enter_context(socket.socket())
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            caller.settimeout(60)
            caller.bind((source, 0))
            caller.connect(("127.0.0.1", node.port))
            caller.sendall(data)
            return caller

        yield open_one
