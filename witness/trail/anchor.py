"""Getting a trail's head cosigned (c2sp.org/tlog-witness), and keeping the cosignatures."""

import asyncio
from dataclasses import replace
from itertools import islice

from witness.c2sp.closing import closing_line
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import Signature, SignedNote
from witness.c2sp.submit import Ahead, Conflict, NotCosigned, submit
from witness.core.errors import Outage
from witness.core.tree import consistency_proof
from witness.core.wording import counted
from witness.system.http import Http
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

_HINTS = {
    403: "It knows this trail's origin under another key",
    404: "It does not know this trail. Its operator needs the entry that `witness trail entry` prints",
}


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
    if doubters := {key: witnesses[key] for key, why in failed.items() if isinstance(why, Conflict)}:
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
    size = signed.note.checkpoint.size

    async def prove(old: int) -> tuple[bytes, ...]:
        return signed.proof if old == signed.old_size else await asyncio.to_thread(_prove, folder, old, size)

    try:
        return await submit(http, signed.note, key, url, prove, signed.old_size, _HINTS)
    except Ahead as error:
        return Conflict(
            f"it says that it holds size {error.held}, and this trail has {counted(size, 'event')}"
        )
    except NotCosigned as error:
        return Outage(f"{error}. If that is wrong, correct it in {SETTINGS}")
    except Outage as error:
        return error


def _prove(folder: Folder, old_size: int, size: int) -> tuple[bytes, ...]:
    tree = Prover(Runs.of([old_size - 1]))
    with folder.journal.reading() as lines:
        for event in islice(Chain(lines.forward(), folder.journal.genesis), size):
            tree.append(event.hash)
    if tree.frontier.size < size:
        raise Conflict(f"it needs a proof from size {old_size}, and the events no longer give one")
    return consistency_proof(tree, old_size, size)
