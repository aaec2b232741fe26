"""Getting a trail's head cosigned (c2sp.org/tlog-witness), and keeping the cosignatures."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from witness.c2sp.closing import closing_line
from witness.c2sp.fields import read_decimal, read_utf8
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import MAX_NOTE, Signature, SignedNote
from witness.c2sp.protocol import AddCheckpoint
from witness.core import jsontext
from witness.core.encoding import printable
from witness.core.errors import Invalid, Outage
from witness.core.tree import consistency_proof
from witness.system.http import Http, Request, Response
from witness.trail.chain import Broken, Chain
from witness.trail.folder import SETTINGS, Folder
from witness.trail.kept import keep_anchor
from witness.trail.prover import Prover
from witness.trail.remote import ask
from witness.trail.report import Anchoring
from witness.trail.runs import Runs
from witness.trail.signing import Signed, sign_head
from witness.trail.trust import Trust, listed
from witness.trail.verify import examine

_ATTEMPTS = 3
_HINTS = {
    403: "It knows this trail's origin under another key",
    404: "It does not know this trail. Its operator needs the entry that `witness trail entry` prints",
}


class _Conflict(Outage):
    """The witness says that the head does not extend its own. That is unsigned, so it proves nothing."""


async def anchor(folder: Folder, http: Http) -> Anchoring:
    """Raises `Broken` if the events contradict a head that the trail's key signed before."""
    with folder.upkeep():
        witnesses = listed(folder.require_witnesses())
        signed = sign_head(folder)
        offered = _with_closing(folder, signed)
        outcomes = await asyncio.gather(
            *(_outcome(folder, http, offered, key, str(url)) for key, url in witnesses.items())
        )
        lines = [outcome for outcome in outcomes if isinstance(outcome, Signature)]
        if lines:
            keep_anchor(folder, SignedNote(signed.note.checkpoint, (*signed.note.signatures, *lines)))
    failed = {key: why for key, why in zip(witnesses, outcomes, strict=True) if isinstance(why, Outage)}
    if doubters := {key: witnesses[key] for key, why in failed.items() if isinstance(why, _Conflict)}:
        answers = await ask(http, folder.key.name, doubters)
        if fault := examine(folder, Trust([folder.key]), answers).fault:
            raise Broken(fault)
    head = signed.note.checkpoint
    causes = tuple((key.name, str(why)) for key, why in failed.items())
    return Anchoring(head.size, head.root.hex(), tuple(line.name for line in lines), causes)


def _with_closing(folder: Folder, signed: Signed) -> Signed:
    """Every head of a closed trail says so, since a redaction can still follow."""
    head = signed.note.checkpoint
    with folder.journal.reading() as lines:
        closed_by = folder.journal.closed_by(lines)
    if closed_by is None or closed_by >= head.size:
        return signed
    line = closing_line(head, folder.key, folder.signing_key())
    return replace(signed, note=SignedNote(head, (*signed.note.signatures, line)))


async def _outcome(
    folder: Folder, http: Http, signed: Signed, key: VerifierKey, url: str
) -> Signature | Outage:
    try:
        return _cosignature(await _submit(folder, http, signed, url), signed.note, key)
    except Outage as error:
        return error
    except Invalid as error:
        return Outage(f"its answer is not usable: {error}")


async def _submit(folder: Folder, http: Http, signed: Signed, url: str) -> Response:
    size, old, proof = signed.note.checkpoint.size, signed.old_size, signed.proof
    for _ in range(_ATTEMPTS):
        body = bytes(AddCheckpoint(old, proof, str(signed.note)))
        response = await http.fetch(
            Request(f"{url}/add-checkpoint", "POST", body, account=signed.note.checkpoint.origin), MAX_NOTE
        )
        if response.status != 409:
            return response
        held = read_decimal(read_utf8(response.body, "its size").strip(), "the size in its 409")
        if held > size:
            raise _Conflict(f"it says that it holds size {held}, and this trail has {size} events")
        if held == old:  # how witnesses of tlog-witness v1.0.0 refuse another root of the same size
            raise _Conflict(f"it says that it holds another root at size {held}")
        old, proof = held, await asyncio.to_thread(_prove, folder, held, size)
    raise Outage(f"it named another size {_ATTEMPTS} times running (409)")


def _prove(folder: Folder, old_size: int, size: int) -> tuple[bytes, ...]:
    if old_size in (0, size):
        return ()
    tree = Prover(Runs.of([old_size - 1]))
    with folder.journal.reading() as lines:
        for event in islice(Chain(lines.forward(), folder.journal.genesis), size):
            tree.append(event.hash)
    if tree.frontier.size < size:
        raise _Conflict(f"it needs a proof from size {old_size}, and the events no longer give one")
    return consistency_proof(tree, old_size, size)


def _cosignature(response: Response, note: SignedNote, key: VerifierKey) -> Signature:
    if response.status != 200:
        said = printable(_error_in(response.body), 200)
        cause = f"it answered {response.status}: {said}".removesuffix(": ")
        if hint := _HINTS.get(response.status):
            cause += f". {hint}"
        raise (_Conflict if response.status == 422 else Outage)(cause)
    cosigned = SignedNote.parse(str(note) + read_utf8(response.body, "it"))
    if cosigned.checkpoint == note.checkpoint:  # an empty line in the answer would make it another note
        for found in cosigned.verify([key]):
            return Signature(key.name, key.id, found.data)
    raise Invalid(f"it holds no cosignature by the listed vkey. If that is wrong, correct it in {SETTINGS}")


def _error_in(body: bytes) -> object:
    """Our own nodes say it in JSON, and others as text."""
    with suppress(Invalid, KeyError):
        return jsontext.load_object(body, "it")["error"]
    return body.decode(errors="replace").strip()
