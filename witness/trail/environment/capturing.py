"""Recording an environment: the files in pieces, and then, in the same batch, the event that lists them."""

import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.system.files import StrPath, cause
from witness.trail.api import Entry, Trail
from witness.trail.environment.files import File, check_name, walk
from witness.trail.environment.secrecy import secret_in, secret_name
from witness.trail.environment.software import software, working_tree
from witness.trail.kinds import Environment, Payload

MAX_FILES, MAX_BYTES = 10_000, 64 << 20

_PIECE = 1 << 20  # even with every byte escaped, it fits a payload


@dataclass(frozen=True)
class Piece(Payload):
    kind = "file"
    path: str
    text: str | None = None
    base64: str | None = None


@dataclass(frozen=True)
class _Manifest(Payload):
    kind = Environment.kind
    versions: Mapping[str, str]
    tree: object
    files: Mapping[str, object]
    folders: Sequence[str]
    left_out: Mapping[str, str]
    pieces: int  # this many events before this one hold the files
    packages: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Captured:
    event: int
    files: tuple[str, ...]
    left_out: Mapping[str, str]  # of the named folders' files, each with the reason


def capture(
    trail: Trail | StrPath,
    files: Iterable[StrPath] | StrPath = (),
    *,
    root: StrPath = ".",
    versions: Mapping[str, str] | None = None,
    python: str | None = None,
    allow_secrets: Iterable[StrPath] = (),
    actor: str = "recorder",
) -> Captured:
    """Record versions, the state of git's working tree, and the content of `files`, which lie under `root`.

    A named file that seems to hold a secret is refused, and one in a named folder is left out, unless it is
    in `allow_secrets`. No environment variable is recorded. On an error, nothing is.
    """
    trail, top = trail if isinstance(trail, Trail) else Trail(trail), _real(root)
    chosen = _Chosen(top, {_name(top, path) for path in allow_secrets})
    try:
        for path in [files] if isinstance(files, str | os.PathLike) else files:
            chosen.add(_name(top, path))
    except OSError as error:
        raise Invalid(f"cannot read {cause(error)}") from None
    found = software(python)
    pieces = [piece for name, file in chosen.files.items() for piece in _pieces(name, file.content)]
    manifest = _Manifest(
        found.versions | dict(versions or {}),
        msgspec.to_builtins(working_tree(top, trail._recorder.cipher.keyed)),
        {
            name: {"size": len(file.content), "executable": file.executable}
            for name, file in chosen.files.items()
        },
        chosen.folders,
        chosen.left_out,
        len(pieces),
        found.packages,
    )
    batch: list[Payload] = [*pieces, manifest]
    events = trail.record_many(Entry(each, actor, [-1] * bool(place)) for place, each in enumerate(batch))
    return Captured(events[-1], tuple(chosen.files), chosen.left_out)


def _real(path: StrPath) -> Path:
    """`Path.resolve` raises `RuntimeError` for a link that leads to itself."""
    return Path(os.path.realpath(path, strict=True))


def _name(root: Path, path: StrPath) -> str:
    name = os.path.relpath(root / path, root)
    if name != ".":
        check_name(name)
    return name


class _Chosen:
    def __init__(self, root: Path, allowed: set[str]) -> None:
        self._root = root
        self._allowed = allowed
        self._room = MAX_BYTES
        self.files: dict[str, File] = {}
        self.folders: list[str] = []
        self.left_out: dict[str, str] = {}

    def add(self, name: str) -> None:
        """A link that the user names is followed, but not out of the root."""
        real = _real(self._root / name)
        if not real.is_relative_to(self._root):
            raise Invalid(f"{printable(name)} is a link that leads out of {printable(self._root)}")
        if not real.is_dir():
            if why := self._take(name, real):
                raise Invalid(f"{printable(name)} is refused, and nothing was recorded: {why}")
            return
        self.folders.append(name)
        for inner in walk(self._root, name):
            path = self._root / inner
            if why := "it is a link" if path.is_symlink() else self._take(inner, path.resolve()):
                self.left_out[inner] = why

    def _take(self, name: str, real: Path) -> str | None:
        """Why not, if it is not taken."""
        if name in self.files:
            return None
        if not real.is_file():
            return "it is not a plain file"
        guarded, remedy = name not in self._allowed, "--allow-secret records it all the same"
        if guarded and (secret_name(name) or secret_name(real.relative_to(self._root).as_posix())):
            return f"its name is that of a secret ({remedy})"
        with real.open("rb") as file:
            content = file.read(min(self._room, os.fstat(file.fileno()).st_size) + 1)
        if len(content) > self._room or len(self.files) == MAX_FILES:
            raise Invalid(
                f"with {printable(name)}, the files pass the limit of {MAX_FILES:,} files and "
                f"{MAX_BYTES >> 20} MiB. Nothing was recorded"
            )
        if guarded and (secret := secret_in(content)):
            return f"it seems to hold {secret} ({remedy})"
        self._room -= len(content)
        self.files[name] = File(content, bool(real.stat().st_mode & 0o100))
        self.left_out.pop(name, None)
        return None


def _pieces(name: str, content: bytes) -> Iterator[Piece]:
    for start in range(0, len(content), _PIECE):
        data = content[start : start + _PIECE]
        try:
            yield Piece(name, text=data.decode())
        except UnicodeDecodeError:
            yield Piece(name, base64=b64encode(data).decode())
