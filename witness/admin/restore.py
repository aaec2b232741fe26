"""Unpacking a backup. It only fills in what is missing or damaged, since whatever survives may be newer."""

import gzip
import shutil
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath

from witness.admin import inspection
from witness.admin.backup import CONFIGURATION
from witness.config.load import load, parse
from witness.config.schema import Config
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import load_object
from witness.core.wording import counted
from witness.f916.witness_rotation import ROTATIONS_FILE, read_record
from witness.keys import has_key, load_identity
from witness.keys.bastion import BASTION_KEY_FILE
from witness.keys.history import copies
from witness.keys.sources import KEY_FILE, FileSource, refuse_public, source_of
from witness.node import node
from witness.publish import setaside, state
from witness.store.connect import sqlite_path
from witness.store.sqlite import Corrupt, SqliteConnection
from witness.store.store import Tx
from witness.system.clock import Clock
from witness.system.files import locked, read_text, write_atomic


def unpack(archive: Path, into: Path) -> None:
    """Whole, before anything else is touched. Raises `LocalError`."""
    try:
        with gzip.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as opened:
            for member in opened:
                parts = PurePosixPath(member.name).parts
                if not member.isfile() or not parts or parts[0] not in (CONFIGURATION, "state", "public"):
                    continue
                if not any(part.startswith(".") for part in parts) and (source := opened.extractfile(member)):
                    into.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                    with into.joinpath(*parts).open("wb") as file:
                        shutil.copyfileobj(source, file)
            stream.read()  # its checksum is at the end
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise LocalError(
            f"{archive} is not a whole .tar.gz: {printable(error)}. Nothing was changed."
        ) from None
    if not ((into / "public").is_dir() or (into / "state" / "witness.db").is_file()):
        raise LocalError(f"{archive} holds no witness. Name a file that `witness backup` wrote.")


def put_back(unpacked: Path, path: Path) -> tuple[Config, list[str]]:
    """`path` is the configuration's. Also gives what was done, for the operator."""
    saved, done = unpacked / CONFIGURATION, []
    if not path.exists() and not saved.exists():
        raise LocalError(f"there is no {path}, and this backup holds no configuration. Put it back first.")
    try:
        config = load(path) if path.exists() else parse(read_text(saved), path.absolute().parent)
    except Invalid as error:
        raise LocalError(f"the backup's configuration cannot be used: {error}") from None
    if not has_key(config) and not (unpacked / "state" / KEY_FILE).exists():
        raise LocalError(
            f"there is no key at {source_of(config)}, and this backup holds none. Put it back first."
        )
    ours = (
        {*map(str, load_identity(config).public_keys)}
        if has_key(config)
        else _keys_in(config.node.public_dir)
    )
    if ours and (theirs := _keys_in(unpacked / "public")) and not ours & theirs:
        raise LocalError(
            f"this is a backup of another witness, {printable(min(theirs))}. Nothing was changed."
        )
    config.node.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(node.in_use(config), wait=False))
        except BlockingIOError:
            raise LocalError("the node is running. Stop it, and run this again.") from None
        node.keep_out_of_git(config)
        if not path.exists():
            write_atomic(path, saved.read_bytes(), mode=0o600, overwrite=False)
            done.append(f"Restored the configuration, {path}")
        elif saved.exists() and saved.read_bytes() != path.read_bytes():
            done.append(f"Kept the configuration, {path}, which differs from the backup's")
        done += _key(config, unpacked / "state")
        done += _store(config, unpacked / "state" / "witness.db")
        done += _public(config, unpacked / "public")
    return config, done


def _keys_in(public: Path) -> set[str]:
    """Those that a `public_dir` names as its witness's."""
    keys = set[str]()
    with suppress(OSError, Invalid, KeyError):
        keys.add(str(load_object((public / state.FILE).read_bytes(), state.FILE)["witness_public_key"]))
    with suppress(OSError, Invalid):
        rotations = read_record(read_text(public / ROTATIONS_FILE))
        keys |= {str(key) for rotation in rotations for key in (rotation.old, rotation.new)}
    return keys


def _key(config: Config, saved: Path) -> Iterator[str]:
    ours, theirs = config.node.state_dir / BASTION_KEY_FILE, saved / BASTION_KEY_FILE
    if theirs.exists() and not ours.exists():
        write_atomic(ours, theirs.read_bytes(), mode=0o600, overwrite=False)
        yield f"Restored the bastion key, {ours}"
    rotations = copies(config)[0]
    if not rotations.exists() and (saved / rotations.name).exists():
        write_atomic(rotations, (saved / rotations.name).read_bytes())
    if has_key(config):
        return
    if type(source := source_of(config)) is not FileSource:
        raise LocalError(f"{source} holds no key. Put it there; `tar -xzf` gives it as state/{KEY_FILE}.")
    refuse_public(config, source.path)
    source.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomic(source.path, (saved / KEY_FILE).read_bytes(), mode=0o600, overwrite=False)
    yield f"Restored the key, {source}"


def _store(config: Config, saved: Path) -> Iterator[str]:
    path = sqlite_path(config)
    if config.node.store or not saved.exists():
        return
    if (theirs := _extent(config, saved)) is None:
        yield "The backup's store is damaged, and was left out"
    elif path.exists() and (ours := _extent(config, path)) and ours >= theirs:
        yield f"Kept the store, {path}, which is sound and no older than the backup's"
    else:
        aside = config.node.state_dir / setaside.FOLDER / f"store-{Clock().now()}"
        for file in sorted(path.parent.glob(f"{path.name}*")):
            aside.mkdir(parents=True, exist_ok=True)
            file.rename(aside / file.name)
        write_atomic(path, _chunks(saved))
        yield f"Restored the store, {path}" + (
            f"; the one that was there is in {aside}" if aside.exists() else ""
        )


def _extent(config: Config, path: Path) -> tuple[bool, int] | None:
    """How far a store goes: whether it has marks, and its batch. None: it is damaged."""
    try:
        with closing(SqliteConnection(path)) as db:
            db.begin(write=False)
            tx = Tx(db, 0)
            if (
                db.rows("PRAGMA integrity_check(1)") != [("ok",)]
                or not tx.custody.find()
                or inspection.damage(config, tx)
            ):
                return None
            return bool(tx.marks.after(-1)), tx.custody.get().batch
    except Corrupt:
        return None


def _public(config: Config, saved: Path) -> Iterator[str]:
    missing = [
        (source, target)
        for source in sorted(saved.rglob("*"))
        if source.is_file() and not (target := config.node.public_dir / source.relative_to(saved)).exists()
    ]
    for source, target in missing:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(target, _chunks(source), overwrite=False)
    yield f"Restored {counted(len(missing), 'published file')}; none that was there has been replaced"


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")
