"""A process that opens pushes for a busy node, on another core. It holds no secret and no state.

It reads frames of questions and answers them in order, a few to a frame. It ends when its input does.
"""

import sys
from functools import lru_cache

import msgspec

from witness.c2sp.heads import open_head
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.note import SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.core.errors import Invalid
from witness.core.head import LogId, Note

LENGTH = 4  # bytes before each frame

_ANSWERS_AT_ONCE = 4

Key = tuple[str, int, bytes]  # name, type and public key
Question = tuple[int, bytes, str, tuple[Key, ...]]  # its number, the body, and the origin with its keys
Opened = tuple[int, tuple[bytes, ...], int, bytes, str]  # old size, proof, size, root and verified note
Answer = tuple[int, Opened | None]


def frame(items: list[Question] | list[Answer]) -> bytes:
    data = msgspec.msgpack.encode(items)
    return len(data).to_bytes(LENGTH) + data


@lru_cache(1024)
def _verifiers(keys: tuple[Key, ...]) -> list[VerifierKey]:
    return [VerifierKey.of(name, KeyType(type), raw) for name, type, raw in keys]


def answer(question: Question) -> Answer:
    number, body, origin, keys = question
    try:
        request = AddCheckpoint.parse(body)
        note = SignedNote.parse(request.note)
        head = open_head(note, LogId(origin), _verifiers(keys))
    except Invalid:
        return number, None
    if note.checkpoint.origin != origin or not isinstance(head.signed, Note):
        return number, None
    return number, (request.old_size, request.proof, head.size, head.root, head.signed.text)


def main() -> None:
    source, sink, decoder = sys.stdin.buffer, sys.stdout.buffer, msgspec.msgpack.Decoder(list[Question])
    sink.write(frame([]))  # ready
    sink.flush()
    while length := int.from_bytes(source.read(LENGTH)):
        questions = decoder.decode(source.read(length))
        for start in range(0, len(questions), _ANSWERS_AT_ONCE):
            sink.write(frame([answer(question) for question in questions[start : start + _ANSWERS_AT_ONCE]]))
            sink.flush()


if __name__ == "__main__":
    main()
