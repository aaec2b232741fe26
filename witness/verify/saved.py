"""Reading a saved answer of the registry, which may be an error page that was saved in its place."""

from pathlib import Path
from typing import NamedTuple

from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.core.jsontext import Json, load_object
from witness.f916.heads import key_named_in
from witness.system.files import read_text


class Saved(NamedTuple):
    name: str
    document: Json

    @property
    def named_key(self) -> object:
        """The key that a checkpoint or a dossier says it is signed with."""
        signed = self.document.get("registry_sig")
        return key_named_in(signed if isinstance(signed, dict) else self.document)


def read_saved(path: Path, kind: str, members: tuple[str, ...]) -> Saved:
    """Raises `Invalid` unless the file has these members, which may be nested: `event.hash`."""
    document = load_object(read_text(path), str(path))
    if missing := [member for member in members if not _has(document, member)]:
        if isinstance(said := document.get("error"), str):
            raise Invalid(f"{path} is not {kind} but a saved error: {printable(said)!r}")
        raise Invalid(f"{path} is not {kind}: it lacks {', '.join(missing)}")
    return Saved(str(path), document)


def _has(value: object, member: str) -> bool:
    for name in member.split("."):
        if not isinstance(value, dict) or name not in value:
            return False
        value = value[name]
    return True
