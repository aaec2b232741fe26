import socket

import pytest


def test_a_reserved_port_is_closed_and_kept_back_until_a_server_takes_it(port):
    address = ("127.0.0.1", port)
    for _ in range(2):  # as at a restart
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)
        with socket.socket() as other, pytest.raises(OSError, match="in use"):
            other.bind(address)
        with socket.create_server(address), socket.create_connection(address) as caller:
            assert caller.getpeername() == address
