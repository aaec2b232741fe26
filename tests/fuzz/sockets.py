"""A party on a Unix socket of our own, which says what it is told to."""

import socket
import threading
from contextlib import contextmanager, suppress


@contextmanager
def speaking(path, answer):
    """Each caller is sent `answer(its request)`, and is then hung up on. Gives the list of requests."""
    requests = []

    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as caller, suppress(ConnectionError):
                    requests.append(caller.recv(1 << 20))
                    caller.sendall(answer(requests[-1]))

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        (thread := threading.Thread(target=serve)).start()
        try:
            yield requests
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
