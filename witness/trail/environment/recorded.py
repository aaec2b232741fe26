"""Reading an environment back. Somebody else may have written the trail, so every field is checked."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec

from witness.core.errors import Invalid
from witness.trail.environment.capturing import Piece
from witness.trail.environment.files import File, check_name
from witness.trail.environment.software import Tree
from witness.trail.event import Event
from witness.trail.kinds import Environment
from witness.trail.values import restore


class _Listed(msgspec.Struct, frozen=True):
    size: int
    executable: bool


class Manifest(msgspec.Struct, frozen=True):
    """One that was recorded by hand has only the first two."""

    versions: dict[str, object] = {}
    snapshots: dict[str, object] = {}
    packages: dict[str, str] | None = None
    tree: Tree | None = None
    files: dict[str, _Listed] = {}
    folders: list[str] = []
    left_out: dict[str, str] = {}
    pieces: int = 0


@dataclass(frozen=True, slots=True)
class Recorded:
    event: Event
    others: int  # environments elsewhere among the events
    manifest: Manifest
    files: dict[str, File]
    lost: list[str]  # listed, but redacted in whole or in part


def read(events: Callable[[], Iterable[Event]], at: int | None) -> Recorded | None:
    """The last environment, or the last up to event `at`. It passes over `events` twice."""
    last, count = None, 0
    for event in events():
        if event.kind == Environment.kind:
            count += 1
            last = event if at is None or event.seq <= at else last
    if last is None:
        return None
    if last.redacted or last.hidden:
        raise Invalid(f"the environment in event {last.seq} is redacted, in whole or in part")
    try:
        manifest = msgspec.convert(restore(last.payload), Manifest)
        for name in (*manifest.files, *(folder for folder in manifest.folders if folder != ".")):
            check_name(name)
    except (msgspec.ValidationError, Invalid) as error:
        raise Invalid(f"the environment in event {last.seq} cannot be used: {error}") from None
    contents: defaultdict[str, bytearray] = defaultdict(bytearray)
    for event in islice(events(), min(max(0, last.seq - manifest.pieces), last.seq), last.seq):
        with suppress(ValueError):  # the size then gives it away
            match event.payload if event.kind == Piece.kind else None:
                case {"path": str(name), "text": str(text)}:
                    contents[name] += text.encode()
                case {"path": str(name), "base64": str(text)}:
                    contents[name] += b64decode(text, validate=True)
    files = {
        name: File(bytes(contents.pop(name)), listed.executable)
        for name, listed in manifest.files.items()
        if len(contents[name]) == listed.size
    }
    return Recorded(last, count - 1, manifest, files, [name for name in manifest.files if name not in files])
