"""Offering a checkpoint to a witness, for its cosignature (c2sp.org/tlog-witness, add-checkpoint)."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress

from witness.c2sp.fields import read_decimal, read_utf8
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import MAX_NOTE, Signature, SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.jsontext import load_object
from witness.system.http import Http, Request, Response

# From a size to the proof that the offered checkpoint extends it. It raises `Outage` if it has none.
Prove = Callable[[int], Awaitable[tuple[bytes, ...]]]

HINTS = {403: "It knows this origin under another key", 404: "It does not know this log"}

_ATTEMPTS = 3


class Conflict(Outage):
    """The witness says that the checkpoint does not extend its own. That is unsigned, so it proves nothing."""


class Ahead(Conflict):
    """The witness says that it holds a larger tree."""

    def __init__(self, held: int, offered: int) -> None:
        super().__init__(f"it says that it holds size {held}, and was offered size {offered}")
        self.held = held


class NotCosigned(Outage):
    """The witness accepted the checkpoint, but not under the key that we expect."""


async def submit(
    http: Http,
    note: SignedNote,
    key: VerifierKey,
    url: str,
    prove: Prove,
    old_size: int = 0,
    hints: Mapping[int, str] = HINTS,
) -> Signature:
    """The verified cosignature. `old_size` is a guess at what the witness holds. Raises `Outage`."""
    try:
        response = await _offer(http, note, url.rstrip("/"), prove, old_size)
        if response.status != 200:
            cause = f"it answered {response.status}: {printable(_error_in(response.body), 200)}".removesuffix(
                ": "
            )
            if hint := hints.get(response.status):
                cause += f". {hint}"
            raise (Conflict if response.status == 422 else Outage)(cause)
        cosigned = SignedNote.parse(str(note) + read_utf8(response.body, "it"))
        if cosigned.checkpoint == note.checkpoint:  # an empty line in the answer would make it another note
            for found in cosigned.verify([key]):
                return Signature(key.name, key.id, found.data)
    except Invalid as error:
        raise Outage(f"its answer is not usable: {error}") from None
    raise NotCosigned("its answer is not usable: it holds no cosignature by the listed vkey")


async def _offer(http: Http, note: SignedNote, url: str, prove: Prove, old: int) -> Response:
    origin, size = note.checkpoint.origin, note.checkpoint.size
    old = old if old <= size else 0
    for _ in range(_ATTEMPTS):
        body = bytes(AddCheckpoint(old, () if old in (0, size) else await prove(old), str(note)))
        response = await http.fetch(Request(f"{url}/add-checkpoint", "POST", body, account=origin), MAX_NOTE)
        if response.status != 409:
            return response
        held = read_decimal(read_utf8(response.body, "its size").strip(), "the size in its 409")
        if held > size:
            raise Ahead(held, size)
        if held == old:  # how witnesses of tlog-witness v1.0.0 refuse another root of the same size
            raise Conflict(f"it says that it holds another root at size {held}")
        old = held
    raise Outage(f"it named another size {_ATTEMPTS} times running (409)")


def _error_in(body: bytes) -> object:
    """Our own nodes say it in JSON, and others as text."""
    with suppress(Invalid, KeyError):
        return load_object(body, "it")["error"]
    return body.decode(errors="replace").strip()
