"""A backup that is safe to take while the node runs: the configuration, the store and the published files.

The published files are read after the store, so a restored node goes on from whichever is further.
"""

import asyncio
import os
import sqlite3
import tarfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.admin import inspection
from witness.config.schema import Config
from witness.core.errors import LocalError
from witness.keys.bastion import BASTION_KEY_FILE
from witness.keys.history import copies
from witness.keys.sources import KEY_FILE, FileSource, source_of
from witness.node.node import has_files, no_record
from witness.store.connect import sqlite_path
from witness.system.files import sync_folder

CONFIGURATION = "witness.toml"


def back_up(config: Config, path: Path, target: Path, *, with_key: bool) -> list[str]:
    """Write a .tar.gz, whole or not at all, and give the names in it. `path` is the configuration's."""
    if target.resolve().is_relative_to(config.node.public_dir.resolve()):
        raise LocalError(f"{target} is inside public_dir, which would publish it. Name another place.")
    if os.path.lexists(target):
        raise LocalError(f"{target} exists, and a backup never overwrites. Name a new file.")
    if not target.parent.is_dir():
        raise LocalError(f"there is no folder {target.parent}. Make it, or name another place.")
    has_store = config.node.store is None and sqlite_path(config).exists()
    if not has_store and not has_files(config):
        raise no_record(config)
    private = {CONFIGURATION: path} | ({f"state/{KEY_FILE}": _key_file(config)} if with_key else {})
    private |= {f"state/{copy.name}": copy for copy in copies(config)[:1] if copy.exists()}
    if with_key and (bastion_key := config.node.state_dir / BASTION_KEY_FILE).exists():
        private[f"state/{BASTION_KEY_FILE}"] = bastion_key

    with TemporaryDirectory(prefix=".witness-backup-", dir=target.parent) as scratch:
        if has_store:
            private["state/witness.db"] = _snapshot(sqlite_path(config), Path(scratch, "witness.db"))
            asyncio.run(_check(config))
        draft = Path(scratch, "archive")
        draft.touch(0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6, dereference=True) as archive:
                folder = archive.gettarinfo(scratch, "state")  # mode 0700
                archive.addfile(folder)
                for name, source in private.items():
                    _add(archive, name, source, 0o600)
                _add_public(archive, config.node.public_dir)
                names = [member.name for member in archive.getmembers() if member.isfile()]
            file.flush()
            os.fsync(file.fileno())
        draft.rename(target)
    sync_folder(target.parent)
    return names


async def _check(config: Config) -> None:
    async with inspection.stored(config) as store:
        if damage := await store.read(partial(inspection.damage, config)):
            raise LocalError(f"the store is damaged: {damage}. {inspection.remedy_for_damage(config)}")


def _key_file(config: Config) -> Path:
    source = source_of(config)
    if not isinstance(source, FileSource):
        raise LocalError(
            f"the key is in {source}, not in a file. Leave out --with-key, and copy it from there."
        )
    source.open()  # a key that does not load would be no backup
    return source.path


def _snapshot(store: Path, copy: Path) -> Path:
    """One committed state of the store. Its writer is not held up."""
    try:
        with (
            closing(sqlite3.connect(store, timeout=30)) as source,
            closing(sqlite3.connect(copy)) as snapshot,
        ):
            source.backup(snapshot)
            [verdict] = snapshot.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise LocalError(f"cannot copy the store {store}: {verdict}. Run `witness doctor`.")
    return copy


def _add_public(archive: tarfile.TarFile, root: Path) -> None:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail) if root.exists() else ():
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in sorted(Path(folder, name) for name in files if not name.startswith(".")):
            if path.is_file() and not path.is_symlink():
                with suppress(FileNotFoundError):
                    _add(archive, f"public/{path.relative_to(root)}", path, 0o644)


def _add(archive: tarfile.TarFile, name: str, path: Path, mode: int) -> None:
    with path.open("rb") as file:  # the node only appends to a file, or replaces it whole
        member = archive.gettarinfo(arcname=name, fileobj=file)
        member.mode = mode
        archive.addfile(member, file)
