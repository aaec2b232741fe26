"""A folder that holds all that an offline check needs. Nothing in it is trusted."""

import re
import shutil
from pathlib import Path
from typing import Self

from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import Json, dumps, load_object
from witness.system.files import read_text, write_atomic
from witness.system.urls import origin_of
from witness.verify.run import Files

FORMAT = "witness-node.bundle.v1"

_MANIFEST = "bundle.json"
_OURS = re.compile(r"(bundle|signatures|record-[0-9]+|consistency-[0-9]+-[0-9]+)\.json|rows\.jsonl|witnesses")


def page_name(number: int) -> str:
    return f"record-{number:04}.json"


def proof_name(old: int, new: int) -> str:
    return f"consistency-{old}-{new}.json"


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.witnesses = folder / "witnesses"
        self.rows = folder / "rows.jsonl"  # the log's rows after a seal
        self.signatures = folder / "signatures.json"  # of a seal, which the log does not hold

    @classmethod
    def create(cls, folder: Path, origin: str, handle: str) -> Self:
        bundle = cls(folder)
        bundle.write(_MANIFEST, {"format": FORMAT, "registry": origin, "handle": handle})
        return bundle

    def manifest(self) -> Json:
        """Raises `Invalid` if the folder is not a bundle."""
        path = self.folder / _MANIFEST
        document = load_object(read_text(path), str(path))
        if document.get("format") != FORMAT:
            raise Invalid(f"{path} does not have the format {FORMAT}")
        return document

    def origin(self) -> str:
        """The registry that the manifest names. Raises `Invalid`."""
        named = str(self.manifest().get("registry"))
        try:
            return origin_of(named)
        except Invalid as error:
            raise Invalid(f"{self.folder / _MANIFEST} names no registry: {error}") from None

    def write(self, name: str, document: Json) -> None:
        (self.folder / name).write_bytes(dumps(document) + b"\n")

    def files(self) -> Files:
        return Files(
            dossiers=sorted(self.folder.glob("record-*.json")),
            consistencies=sorted(self.folder.glob("consistency-*.json")),
            witnesses=[self.witnesses] if self.witnesses.is_dir() else [],
        )

    def drop_dossier(self) -> None:
        files = self.files()
        for path in (*files.dossiers, *files.consistencies):
            path.unlink()

    def save_as(self, folder: Path) -> None:
        """Replaces an earlier bundle there, and touches nothing else."""
        require_room(folder)
        folder.mkdir(parents=True, exist_ok=True)
        write_atomic(folder / _MANIFEST, (self.folder / _MANIFEST).read_bytes())
        for path in folder.iterdir():
            if _OURS.fullmatch(path.name) and path.name != _MANIFEST:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        for path in self.folder.iterdir():
            if path.name != _MANIFEST:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, folder / path.name)


def require_room(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        try:
            Bundle(folder).manifest()
        except Invalid:
            raise LocalError(f"{folder} exists and is not a bundle: name a new or empty folder") from None
