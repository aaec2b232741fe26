"""A process that verifies signatures for a busy node, on another core. It holds no secret and no state.

It reads one question a line and writes one answer for each, in order. It ends when its input does.
"""

import os
import struct
import sys

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.keys import KeyType, VerifierKey

ANSWER = struct.Struct(">Q?")  # the question's number, and whether the signature verifies. Number 0: ready


def question(number: int, key: VerifierKey, signature: bytes, checkpoint: Checkpoint) -> bytes:
    fields = (key.name.encode(), bytes([key.type]), key.raw, signature, checkpoint.text.encode())
    return f"{number} {' '.join([field.hex() for field in fields])}\n".encode()


def answer(line: str) -> bytes:
    number, *fields = line.split()
    name, type, raw, signature, text = map(bytes.fromhex, fields)
    key = VerifierKey.of(name.decode(), KeyType(type[0]), raw)
    return ANSWER.pack(int(number), key.verifies(signature, Checkpoint.parse(text.decode())))


def main() -> None:
    os.write(sys.stdout.fileno(), ANSWER.pack(0, False))
    for line in sys.stdin:
        os.write(sys.stdout.fileno(), answer(line))


if __name__ == "__main__":
    main()
