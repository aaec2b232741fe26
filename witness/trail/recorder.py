"""What every writer goes through, so that nothing is recorded in the clear by an oversight."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.system.files import sync_folder
from witness.system.keytext import read_key_file
from witness.trail.digests import with_keyed_digests
from witness.trail.event import Draft, draft
from witness.trail.folder import KEY, Folder


class Recorder:
    def __init__(self, folder: Folder, warn: Callable[[str], None]) -> None:
        upgrade(folder, warn)
        cipher = folder.cipher(required=True)
        assert cipher
        self.cipher = cipher
        self.journal = folder.journal
        self._encrypting = cipher if folder.settings().encrypted else None

    def draft(self, kind: object, actor: object, parents: object, payload: object) -> Draft:
        """`payload` is as `jsontext.loads` or `values.to_json` gives it."""
        return draft(kind, actor, parents, with_keyed_digests(kind, payload, self.cipher), self._encrypting)


def upgrade(folder: Folder, warn: Callable[[str], None]) -> None:
    """Brings a trail of format 1 up to date. `warn` hears of each key before the trail depends on it."""
    _move_signing_key(folder, warn)
    _give_reading_key(folder, warn)


def _give_reading_key(folder: Folder, warn: Callable[[str], None]) -> None:
    """It is not the signing key, which may have gone to others with a copy of the folder."""
    if folder.settings().reading_key:
        return
    with folder.keyring.writing(folder.path):
        key = folder.keyring.reading_key().public_key
    file = printable(folder.keyring.file_of("reading", key.raw))
    warn(
        f"from now on this trail's payloads are encrypted. Back up {file}: "
        "without it they are lost. Earlier payloads stay in the clear."
    )
    folder.change(lambda kept: replace(kept, reading_key=kept.reading_key or key))


def _move_signing_key(folder: Folder, warn: Callable[[str], None]) -> None:
    if not (inside := folder.path / KEY).exists():
        return
    with folder.keyring.writing(folder.path), folder.journal.turn():
        key = None
        with suppress(LocalError):  # another recorder has moved it, or `anchor` will say what is wrong
            key = read_key_file(inside)
        if not key or key.public_key.raw != folder.key.raw:
            return
        outside = folder.keyring.keep("signing", key)
        warn(f"the trail's signing key moves out of its folder, to {printable(outside)}. Back it up.")
        inside.unlink()
        sync_folder(folder.path)
