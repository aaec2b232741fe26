"""From an offered head to a signature. Polls, pushes and one-shot runs all come through `Signer.offer`.

The rule's answer is committed by compare-and-swap from the very head that it was given for. A signature is
made in that transaction, if the fence allows, and stays inside until `release` lets it out.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from witness.c2sp.checkpoint import Checkpoint
from witness.c2sp.subtree import SignSubtree
from witness.config.schema import Config
from witness.core.custody import Position, Provenance
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.core.head import Head, LogId, Note, Stamp
from witness.core.judge import Behind, Proof, Unproven
from witness.evidence.pins import Pins
from witness.keys import Identity
from witness.signer import chain, copies, keys, merge, origins, subtrees
from witness.signer.custodian import Custodian
from witness.signer.fence import Fence, Open, Setup, Stopped, answers_pushes, fence
from witness.signer.furthest import awaits_link, linked_from
from witness.signer.journalfile import JournalFile
from witness.signer.lines import LineWriter
from witness.signer.release import Proposal, Released, Releaser, Unreleased, custody_of
from witness.signer.rule import Refusal, Repeat, Sign, rule
from witness.signer.signedlines import damaged
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.store import Store, Tx
from witness.system.blocking import Blocking


@dataclass(frozen=True, slots=True)
class Offer:
    last: LogState | None  # as the caller read it, perhaps before this transaction
    head: Head
    proof: Proof | None = None  # that links the two
    links: Mapping[Head, Proof] = field(default_factory=dict)  # with each of `unlinked_namesakes`
    pushed: bool = False  # its sender waits for the signature


@dataclass(frozen=True, slots=True)
class Accepted:
    """The head is now our last. A stopped node, or one that only watches, has not signed it."""

    state: LogState
    grew: bool
    signed: bool
    cosignatures: Unreleased | None = None  # the signature lines, if it came as a note


@dataclass(frozen=True, slots=True)
class Raced:
    """Somebody else moved the log, or its pinned key, since it was read. Nothing was signed."""


Decision = Accepted | Raced | Refusal


def setup_of(config: Config) -> Setup:
    node = config.node
    signs = not node.watch_only
    return Setup(
        signs=signs,
        cosigns=signs and config.takes_notes and not node.publish_first,
        git=any(section.git for section in config.publish),
        commands=any(section.command for section in config.publish),
        publish_first=node.publish_first and bool(config.publish),
    )


class Signer:
    def __init__(
        self, config: Config, store: Store, identity: Identity, pins: Pins, blocking: Blocking
    ) -> None:
        self.setup = setup_of(config)
        self._identity = identity
        self._pins = pins
        self._file = file = JournalFile(config, str(identity.key_at(0)))
        self._releaser = Releaser(store, identity, self.setup, file, blocking)
        self.custodian = Custodian(store, identity, self.setup, file, blocking)
        self.lines = LineWriter(identity, self._may_write_line, self._line_written)
        self.on_line: Callable[[], None] = lambda: None  # called after the commit

    def fence(self, tx: Tx) -> Fence:
        return fence(custody_of(tx), self.setup)

    def offer(self, tx: Tx, offer: Offer, *, halted: bool) -> Decision:
        last, head = offer.last, offer.head
        _check_against_mark(tx, last, head.log)
        namesakes = origins.unlinked_namesakes(tx, self._pins, head)
        others = [(replace(other, log=head.log), offer.links.get(other)) for other in namesakes]
        halted = halted or bool(last and last.retired)
        match ruling := rule(last.head if last else None, head, offer.proof, halted, others):
            case Sign(proved_from):
                state = LogState(head, proved_from, tx.now)
            case Repeat() if last:  # it keeps the original's claim of continuity
                state = replace(last, head=head) if self._is_better_signed(head, last.head) else last
            case Behind() | Unproven() if last and _is_prefix_of_push(tx, last.head, head, ruling):
                self.lines.countersign_prefix(tx, head)
                return ruling
            case _:
                assert not isinstance(ruling, Repeat)
                return ruling
        if self.setup.signs:
            origins.claim(tx, self._pins, head)
        if not _swap(tx, last, state):
            return Raced()
        for other in namesakes:
            smaller, larger = sorted((other, head), key=lambda each: each.size)
            tx.heads.add(replace(smaller, log=larger.log), Standing.SETTLED)
        return self._sign(tx, state, isinstance(ruling, Sign), offer)

    def _sign(self, tx: Tx, state: LogState, grew: bool, offer: Offer) -> Accepted:
        head, now = offer.head, self.fence(tx)
        if isinstance(now, Stopped):
            return Accepted(state, grew, False)
        marked = not grew and tx.marks.stands_at(head)
        vouches = isinstance(now, Open) or (offer.pushed and answers_pushes(tx.custody.get(), self.setup))
        cosigns = isinstance(head.signed, Note) and self.setup.cosigns and (marked or vouches)
        lines = self._cosign(tx, head) if cosigns else ""
        cosigned = head.signed.text + lines if isinstance(head.signed, Note) and lines else None
        if vouches and not marked:
            tx.marks.set(state, self._batch(tx), cosigned)
            if offer.pushed:
                self._releaser.journal_with(tx)
        elif cosigned:
            tx.marks.set_cosigned(head, cosigned)
        if isinstance(head.signed, Stamp):
            if awaits_link(tx, head.log):
                return Accepted(state, grew, False)
            self.lines.countersign(tx, head, state.proved_from)
        return Accepted(
            state, grew, self.setup.signs, Unreleased(lines, tx.custody.get().position) if lines else None
        )

    def _cosign(self, tx: Tx, head: Head) -> str:
        assert isinstance(head.signed, Note)
        origin, _size, _root, *extensions = head.signed.text.rpartition("\n\n")[0].split("\n")
        checkpoint = Checkpoint(origin, head.size, head.root, tuple(extensions))
        self._note_signature(tx)
        keys.note_signature(tx, self._identity)
        return "".join([each.cosign(checkpoint, tx.now // 1000) for each in self._identity.cosigners(tx.now)])

    def cosign_subtree(self, tx: Tx, request: SignSubtree) -> Unreleased | subtrees.Withheld:
        log, _ = self._pins.locate(request.note.checkpoint.origin)
        _check_against_mark(tx, tx.logs.get(log), log)
        return subtrees.cosign(tx, request, self._identity, self._pins, self.setup)

    def _batch(self, tx: Tx) -> int:
        return tx.custody.batch(self._releaser.released.position)

    def _note_signature(self, tx: Tx) -> None:
        if tx.custody.get().reach < self.setup.reach:
            self._batch(tx)
            tx.custody.set(replace(tx.custody.get(), reach=self.setup.reach))

    def _may_write_line(self, tx: Tx, origin: str) -> bool:
        started = tx.custody.get().provenance is not Provenance.UPGRADED
        watched = self.setup.signs and origin in self._pins.registries
        return started and watched and not isinstance(self.fence(tx), Stopped)

    def _line_written(self, tx: Tx, origin: str) -> None:
        if isinstance(self.fence(tx), Open):
            self._batch(tx)
            self._note_signature(tx)
            chain.vouch(tx, self._identity, origin)
        tx.after_commit(self.on_line)

    def _is_better_signed(self, repeat: Head, stored: Head) -> bool:
        """Day files need the JSON form, and evidence needs a key that is pinned now."""
        if isinstance(stored.signed, Note) and isinstance(repeat.signed, Stamp):
            return True
        return repeat.signed != stored.signed and not self._pins.still_opens(stored)

    async def release(self, position: Position | None = None) -> Released:
        return await self._releaser.release(position)

    def doubt_journal(self) -> None:
        """Have it verified at the next release, since a disk can spoil it and leave its size and time alone."""
        self._file.seen = None

    def keep_up(self, tx: Tx) -> None:
        """Tell the store what only a running node knows."""
        copies.confirm(tx)
        self._releaser.note_journaled(tx)

    async def propose(self) -> Proposal | None:
        return await self._releaser.propose()

    def published(self, tx: Tx, proposal: Proposal) -> merge.Taken:
        """The publishers that come first have taken it."""
        self._batch(tx)
        tx.custody.set(replace(tx.custody.get(), pending=False))
        if proposal.journal.chains:
            self._note_signature(tx)
        taken = self.take(tx, merge.Record("the publisher", journal=proposal.journal))
        self._cosign_marks(tx, (state.head for state in proposal.journal.marks.values()))
        return taken

    def _cosign_marks(self, tx: Tx, heads: Iterable[Head]) -> None:
        """A polled checkpoint is cosigned only now."""
        if not self.setup.cosigns or isinstance(self.fence(tx), Stopped):
            return
        for head in heads:
            marked = tx.marks.stands_at(head) and not origins.halting(tx, self._pins, head.log)
            if marked and isinstance(head.signed, Note):
                tx.marks.set_cosigned(head, head.signed.text + self._cosign(tx, head))

    def take(self, tx: Tx, record: merge.Record) -> merge.Taken:
        return merge.take(tx, self._identity, self._pins, record)

    def cosigned(self, tx: Tx, log: LogId) -> Unreleased | None:
        """The newest note of that log with our cosignatures."""
        if not (found := tx.marks.cosigned(log)):
            return None
        (note, batch), custody = found, tx.custody.get()
        # A replay may have had a new key cosign it, in a later batch than the mark's.
        return Unreleased(
            note, custody.position if self._identity.rotations else Position(custody.run, batch)
        )

    @property
    def damage(self) -> set[tuple[str, str]]:
        """The origins and days of which a stored line has been found not to verify."""
        return self._releaser.damage

    def drop_damaged(self, origin: str, day: str, tx: Tx) -> list[int]:
        """Gives the seq of each."""
        bad = damaged(tx.lines.of_day(origin, day), self._identity.public_keys)
        for line in bad:
            chain.drop_damaged(tx, line)
        return [line.seq for line in bad]

    async def idle(self) -> None:
        await self._releaser.idle()

    def counting_keys(self, tx: Tx) -> list[PublicKey]:
        return keys.counting(self._identity, tx.custody.find())

    def bound_to(self, purpose: keys.Purpose, now: int) -> keys.BoundSigner:
        return keys.BoundSigner(self._identity.signer(now), purpose)

    def for_state(self, tx: Tx) -> keys.BoundSigner:
        return keys.BoundSigner(
            keys.for_records(self._identity, tx.custody.get(), tx.now), keys.Purpose.STATE
        )

    def vkeys(self, key: PublicKey) -> list[str]:
        """Those of our cosignatures under that key, if we hold it."""
        held = self._identity.signer_of(key)
        return [cosigner.vkey for cosigner in self._identity.cosigners_of(held)] if held else []


def _check_against_mark(tx: Tx, last: LogState | None, log: LogId) -> None:
    """The rule believes the last head, so one flipped bit in that must not decide."""
    if last and tx.marks.stands_at(last.head):
        return
    if (mark := tx.marks.get(log)) and not extends_mark(tx, mark.head):
        raise LocalError(f"the store is damaged: its two records of {log} disagree. Run `witness doctor`.")


def extends_mark(tx: Tx, mark: Head) -> bool:
    last = tx.logs.get(mark.log)
    return bool(
        last and (last.head == mark or (last.head.size > mark.size and tx.heads.standing(last.head).ours))
    )


def _swap(tx: Tx, last: LogState | None, state: LogState) -> bool:
    if state is last:
        return tx.logs.stands_at(state.head)
    if not tx.logs.advance(last.head if last else None, state, in_use=True):
        return False
    if last and state.head == last.head:
        tx.heads.replace_signature(state.head)
    else:
        tx.heads.add(state.head, Standing.SIGNED)
    return True


def _is_prefix_of_push(tx: Tx, last: Head, offered: Head, verdict: Behind | Unproven) -> bool:
    """Whether a JSON head is a proved prefix of a pushed one. A busy registry's polled heads all are."""
    forms = isinstance(offered.signed, Stamp) and isinstance(last.signed, Note)
    was_linked = tx.heads.standing(offered).ours and linked_from(tx, offered.log) <= offered.size
    return forms and (isinstance(verdict, Behind) or was_linked) and tx.logs.stands_at(last)
