"""Checking the evidence that witnesses publish beside their lines, under the caller's registry keys."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from witness.c2sp.keys import read_name
from witness.core.errors import Invalid
from witness.core.jsontext import loads
from witness.core.wording import counted
from witness.evidence.file import Evidence, open_evidence
from witness.evidence.pins import Pins
from witness.evidence.published import pieces_in
from witness.f916.heads import RegistryPin
from witness.system.files import read_text
from witness.verify.sources import evidence_near


@dataclass(slots=True)
class Checked:
    proved: list[Evidence] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # what accuses no key of the caller's
    unread: list[str] = field(default_factory=list)

    def take(self, pieces: Collection[object], name: str, pins: Collection[RegistryPin]) -> None:
        proved = [evidence for piece in pieces if (evidence := _opened(piece, pins))]
        self.proved += proved
        if others := len(pieces) - len(proved):
            which = counted(others, "piece that does", "pieces that do")
            self.ignored.append(f"{name}: ignored {which} not hold under the registry key")


def check_published(sources: Iterable[Path], pins: Collection[RegistryPin]) -> Checked:
    checked = Checked()
    for path in dict.fromkeys(path for source in sources for path in evidence_near(source)):
        try:
            pieces = pieces_in(loads(read_text(path), str(path)))
        except Invalid as error:
            checked.unread.append(str(error))
            continue
        checked.take(pieces, str(path), pins)
    return checked


def _opened(piece: object, pins: Iterable[RegistryPin]) -> Evidence | None:
    """Under no former key, since its thief could have made the piece."""
    for pin in pins:
        with suppress(Invalid):
            current = RegistryPin(pin.origin, pin.key, pin.note_name or _note_name(piece))
            return open_evidence(piece, Pins([current]))
    return None


def _note_name(piece: object) -> str | None:
    """With only a key, a note stands for a registry's log if its origin is `<name>/<log>`."""
    for head in piece.values() if isinstance(piece, dict) else ():
        if isinstance(head, dict) and isinstance(head.get("note"), str):
            return read_name(head["note"].partition("/")[0])
    return None
