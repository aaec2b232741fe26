"""Cosigning a subtree. It moves no head and no mark: only what lies under a mark is signed.

The store decides that, and not our cosignature on the checkpoint, which a twin or a thief could have made.
"""

from enum import Enum, auto

from witness.c2sp.cosign import MlDsaCosigner
from witness.c2sp.subtree import SignSubtree
from witness.evidence.pins import Pins
from witness.keys import Identity
from witness.signer import keys, origins
from witness.signer.fence import Setup, writes_records
from witness.signer.furthest import linked_from
from witness.signer.release import Unreleased, custody_of
from witness.store.store import Tx


class Withheld(Enum):
    FENCED = auto()
    NO_KEY = auto()  # none of ours can sign a subtree
    HALTED = auto()  # or retired
    NOT_OURS = auto()  # the checkpoint is not known to be a prefix of our mark
    UNPROVEN = auto()


def cosign(
    tx: Tx, request: SignSubtree, identity: Identity, pins: Pins, setup: Setup
) -> Unreleased | Withheld:
    """The caller has checked that the log's last head extends its mark."""
    checkpoint, custody = request.note.checkpoint, custody_of(tx)
    log, _ = pins.locate(checkpoint.origin)
    if not setup.cosigns or not writes_records(custody, setup):
        return Withheld.FENCED
    last, mark = tx.logs.get(log), tx.marks.get(log)
    if origins.halting(tx, pins, log) or (last and last.retired):
        return Withheld.HALTED
    is_ours = tx.heads.standing_at(log, checkpoint.size, checkpoint.root).ours
    if not (mark and is_ours and linked_from(tx, log) <= checkpoint.size <= mark.head.size):
        return Withheld.NOT_OURS
    if not request.subtree.is_in(checkpoint.size, checkpoint.root, request.proof):
        return Withheld.UNPROVEN
    if not (able := [each for each in identity.cosigners(tx.now) if isinstance(each, MlDsaCosigner)]):
        return Withheld.NO_KEY
    keys.note_signature(tx, identity)
    lines = "".join([each.cosign_subtree(checkpoint.origin, request.subtree) for each in able])
    return Unreleased(lines, tx.custody.get().position)
