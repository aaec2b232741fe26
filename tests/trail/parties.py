"""A witness that can be told to misbehave, and what the holder of a trail's folder can do to it."""

import io
import json
import os
import re
import sys
from unittest.mock import patch

from tests.support.command import witness
from witness.c2sp.checkpoint import origin_hash
from witness.c2sp.cosign import Ed25519Cosigner, MlDsaCosigner
from witness.c2sp.note import SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.core.ed25519 import PrivateKey
from witness.core.merkle import EMPTY_ROOT, verify_consistency
from witness.system.clock import Clock
from witness.system.http import Response
from witness.trail import Entry, ToolCall, Trail, Witness
from witness.trail.folder import Folder
from witness.trail.recorder import Recorder


class Cosigning:
    """The tlog-witness protocol for any origin. `test_node.py` uses the real node."""

    def __init__(self, name, ml_dsa=False):
        self.signer = MlDsaCosigner(name, os.urandom(32)) if ml_dsa else Ed25519Cosigner(name, PrivateKey())
        self.url = None
        self.notes = {}
        self.statuses = []
        self.instead = None  # an async handler that answers in its place

    @property
    def witness(self):
        return Witness(self.url, self.signer.vkey)

    @property
    def option(self):
        return "--witness", self.url, self.signer.vkey

    def answer_with(self, status, body=b""):
        async def fixed(_):
            return Response(status, body)

        self.instead = fixed

    async def handle(self, request):
        if self.instead:
            return await self.instead(request)
        if request.method == "GET":
            note = self.notes.get(request.url.split("/")[-2])
            return Response(200, note.encode()) if note else Response(404)
        response = self._add(AddCheckpoint.parse(request.body))
        self.statuses.append(response.status)
        return response

    def _add(self, request):
        new = SignedNote.parse(request.note).checkpoint
        last = self.notes.get(origin_hash(new.origin))
        size, root = (
            (head.size, head.root)
            if last and (head := SignedNote.parse(last).checkpoint)
            else (0, EMPTY_ROOT)
        )
        if request.old_size != size:
            return Response(409, b"%d\n" % size)
        if not verify_consistency(size, root, new.size, new.root, request.proof):
            return Response(422)
        line = self.signer.cosign(new, 1_800_000_000 + len(self.statuses))
        self.notes[origin_hash(new.origin)] = request.note + line
        return Response(200, line.encode())


def record_run(trail, count):
    first = sum(1 for _ in trail.events())
    calls = (ToolCall("search", {"query": f"secret-{seq}."}) for seq in range(first, first + count))
    return trail.record_many(Entry(call, "agent") for call in calls)


def record_input(path, data, *options):
    """`witness trail record`, in this process."""
    if isinstance(data, list):
        data = "".join(json.dumps(line) + "\n" for line in data)
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    with patch.object(sys, "stdin", io.TextIOWrapper(stream)):
        return witness("trail", "record", path, *options)


def lines_of(path):
    return (path / "events.jsonl").read_bytes().splitlines(keepends=True)


def put_lines(path, lines):
    (path / "events.jsonl").write_bytes(b"".join(lines))


def rebuild(path, first):
    """Change one event, and make every hash from there on fit again."""
    events = list(Trail(path).events())[first:]
    payloads = [{"tool": "innocent"}, *(event.payload for event in events[1:])]
    put_lines(path, lines_of(path)[:first])
    recorder = Recorder(Folder(path), print)
    drafts = [
        recorder.draft(e.kind, e.actor, e.parents, new) for e, new in zip(events, payloads, strict=True)
    ]
    recorder.journal.append(drafts, Clock())


def edit_payloads(path, *numbers):
    """Change a character of each, whether it is encrypted or in the clear. Gives the lines."""
    lines = lines_of(path)
    for seq in numbers:
        lines[seq], count = re.subn(
            rb'("ciphertext":"|"payload":\{")(.)',
            lambda at: at[1] + (b"B" if at[2] == b"A" else b"A"),
            lines[seq],
        )
        assert count == 1
    put_lines(path, lines)
    return lines


def drop_heads(path):
    (path / "head.json").unlink()
    (path / "anchors.jsonl").unlink()


def edit_settings(path, **changes):
    settings = path / "trail.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | changes))


def own_policy(path):
    (file := path.with_name("policy")).write_text(witness("trail", "policy", path).out)
    return "--policy", file


def verdict(path, *options):
    """The exit code of `verify`, with the first broken event and the code of its fault."""
    result = witness("trail", "verify", path, "--json", *options)
    fault = result.json["fault"]
    return (result.code, fault["event"], fault["code"]) if fault else result.code


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir()}
