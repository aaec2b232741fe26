"""Recovery from a folder of published files: our own, a publisher's copy, or a backup's.

It runs when a node starts, and when somebody else has changed such a folder. `witness.signer.recovery` says
what becomes of each thing that is found.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import structlog

from witness import incidents
from witness.compare import own_records, pinned
from witness.core.custody import Custody, Provenance, Reach
from witness.core.errors import Invalid, LocalError
from witness.core.head import Note
from witness.f916.witness_rotation import ROTATIONS_FILE
from witness.publish import dayfiles, recovered, state, state_merge
from witness.publish.folder import PublicFiles
from witness.publish.setaside import set_aside
from witness.runtime.context import Context
from witness.signer import journal as journals
from witness.signer.journal import Journal
from witness.signer.lines import unnoted_holes
from witness.signer.merge import Record
from witness.signer.recovery import is_own_proposal
from witness.signer.signedlines import signed_lines
from witness.store.lines import HELD
from witness.store.store import Tx
from witness.system import files
from witness.system.clock import day_of
from witness.system.files import mark_of
from witness.system.urls import folder_of

logger = structlog.get_logger()

_LOCAL = "public_dir"


@dataclass(slots=True)
class Found:
    journal: Journal | None = None
    published: state.Published | None = None
    strange: list[str] = field(default_factory=list)  # the files with something that no key of ours signed
    of_another_key: bool = False  # another witness signed its state.json

    @property
    def marks(self) -> Journal | None:
        return self.journal or (self.published and self.published.journal) or None


async def start(ctx: Context) -> None:
    """Nothing is signed before this."""
    public, custodian = ctx.part(PublicFiles), ctx.signer.custodian
    async with public.exclusive():
        begun = await custodian.start()
        if await ctx.store.read(lambda tx: tx.custody.get().provenance is Provenance.COPY):
            await ctx.store.write(partial(recovered.note_copy, ctx))
        found = await _take_own(ctx, begun.journal, complete=begun.complete)
        whole = begun.complete and found.published and not await ctx.store.read(partial(_would_cut, ctx))
        await custodian.started(begun.journal if whole else None)
        await ctx.signer.release()  # on PostgreSQL, a journal of an earlier run would pass for another node's
    await ctx.store.write(lambda tx: incidents.report_fence(ctx, tx))


def _would_cut(ctx: Context, tx: Tx) -> bool:
    """Whether lines have gone from the folder that a command, which cannot be asked, may have published."""
    for mark in tx.chains.after(-1) if ctx.signer.setup.commands else ():
        if not tx.lines.at(mark.origin, mark.seq) or unnoted_holes(tx, mark.origin):
            return True
        if ctx.part(PublicFiles).days.were_longer(tx, mark.origin):
            return True
    return False


async def take_changes(ctx: Context) -> None:
    """What another process, a pull or an operator has put in `public_dir`. The caller holds its lock."""
    await _take_own(ctx, await ctx.signer.custodian.unread_journal(), complete=False)


async def _take_own(ctx: Context, journal: Journal | None, *, complete: bool) -> Found:
    public, found = ctx.part(PublicFiles), Found(journal)
    path, reads_state = public.root / state.FILE, public.state_is_unread
    if (mark := mark_of(path)) and reads_state:
        try:
            found.published = await _read_state(ctx, path)
        except state.OfAnotherKey as error:
            if not await ctx.store.read(lambda tx: tx.custody.get().is_original):
                raise LocalError(
                    f"{public.root} is not ours: {error}. Use folders of this key's own."
                ) from None
            set_aside(ctx.config, path, str(error))
        except Invalid as error:
            set_aside(ctx.config, path, str(error))
    paths = {path: mark_of(path) for path in await public.days.unread()}
    await _take(ctx, found, [*paths], _LOCAL, complete=complete)
    for path, read in paths.items():
        public.days.note_read(path, read)
    if reads_state:
        public.note_state_read(mark, found.published)
    async for record in public.feeds.unread():
        await ctx.store.write(partial(own_records.take, ctx, record))
    return found


async def take_copy(ctx: Context, folder: Path, source: str) -> Found:
    """A copy of `public_dir` from elsewhere, or those of its files that differ from ours."""
    found = Found()
    if (folder / ROTATIONS_FILE).is_file():
        ctx.identity.learn(folder / ROTATIONS_FILE)
    if (path := folder / journals.FILE).is_file():
        content, keys = path.read_bytes(), await ctx.store.read(ctx.signer.counting_keys)
        scan = await ctx.blocking(lambda: journals.scan(content, keys))
        found.journal = await ctx.blocking(scan.read)
        if not (scan.end or journals.scan(content, ctx.identity.public_keys).end):
            found.strange.append(journals.FILE)
    if (path := folder / state.FILE).is_file():
        try:
            found.published = await _read_state(ctx, path)
        except Invalid as error:
            found.strange.append(state.FILE)
            found.of_another_key = isinstance(error, state.OfAnotherKey)
    await _take(ctx, found, paths := dayfiles.all_in(folder), source, complete=False)
    for path in paths:  # ours may be the damaged one
        ctx.part(PublicFiles).days.doubt(path)
    return found


async def _read_state(ctx: Context, path: Path) -> state.Published | None:
    """None: a key that we have given up signed it."""
    published = await ctx.blocking(lambda: state.read_state(path, ctx.identity.public_keys))
    return published if published.key in await ctx.store.read(ctx.signer.counting_keys) else None


async def _take(ctx: Context, found: Found, paths: list[Path], source: str, *, complete: bool) -> None:
    """The lines come before the marks, since they link those to the store's."""
    published, write = found.published, ctx.store.write
    questions = await write(partial(state_merge.merge, published)) if published else []
    if published:
        await pinned.load_pins(ctx)
    custody, outside = await ctx.store.read(lambda tx: tx.custody.get()), source != _LOCAL
    expected = bool(outside and found.journal and is_own_proposal(custody, found.journal.position))
    # The first release wrote what it held back into its own files, so those do not show that it is out.
    first_release = custody.provenance is Provenance.UPGRADED or bool(published and published.journal)
    record = partial(
        Record, source, public=outside or not first_release, expected=expected, complete=complete
    )
    for path in paths:
        if await _take_lines(ctx, path, record()):
            found.strange.append(f"{path.parent.name}/{path.name}")
    if published and published.journal:
        await write(
            partial(own_records.take, ctx, record(journal=_of_first_release(ctx, custody, published.journal)))
        )
    if found.journal:
        await write(partial(own_records.take, ctx, record(journal=found.journal, public=True)))
    if len(ctx.identity.public_keys) > 1:  # the journal may vouch for the last lines of a former key
        for path in reversed(await ctx.store.read(partial(_of_unfinished_chains, paths))):
            await _take_lines(ctx, path, record())
    if questions:
        await write(partial(state_merge.restore_questions, questions))
    if published:
        await write(partial(state_merge.merge_decisions, ctx, published.state))


def _of_first_release(ctx: Context, custody: Custody, journal: Journal) -> Journal:
    """Its `state.json` does not say whether the key cosigned those heads. So they bind any node that signs."""
    signs = ctx.signer.setup.signs or custody.reach is not Reach.NONE
    noted = any(isinstance(mark.head.signed, Note) for mark in journal.marks.values())
    return replace(journal, reach=Reach.GIT) if signs and noted else journal


def _of_unfinished_chains(paths: list[Path], tx: Tx) -> list[Path]:
    lacking = {
        folder_of(mark.origin) for mark in tx.chains.after(-1) if not tx.lines.at(mark.origin, mark.seq)
    }
    return [path for path in paths if path.parent.name in lacking]


async def _take_lines(ctx: Context, path: Path, record: Record) -> bool:
    """True if the file holds something that no key of ours signed."""

    def known(tx: Tx) -> set[str]:
        origins = [origin for origin in tx.lines.origins() if folder_of(origin) == path.parent.name]
        last = tx.lines.last(origins[0]) if origins else None
        day = day_of(last.at) if last and path.name == dayfiles.LATEST else path.stem
        lines = tx.lines.of_day(origins[0], day, HELD - 1) if origins else []
        return {line.text.decode(errors="replace") for line in lines}

    held = await ctx.store.read(known)
    others = await ctx.blocking(
        lambda: [text or "?" for _, text in files.read_lines(path) if text not in held]
    )
    if ours := signed_lines(others, ctx.identity.public_keys):
        await ctx.store.write(partial(own_records.take, ctx, replace(record, lines=ours)))
    return len(ours) < len(others)


async def repair(ctx: Context) -> bool:
    """Put the day files' lines in the place of damaged ones in the store. The caller holds the lock."""
    changed = False
    while ctx.signer.damage:
        origin, day = ctx.signer.damage.pop()
        if dropped := await ctx.store.write(partial(ctx.signer.drop_damaged, origin, day)):
            changed = True
            logger.warning(
                "lines in the store were damaged; check its disk",
                registry=origin,
                day=day,
                lines=len(dropped),
            )
        folder = ctx.config.node.public_dir / folder_of(origin)
        for path in filter(Path.is_file, (folder / f"{day}.jsonl", folder / dayfiles.LATEST)):
            await _take_lines(ctx, path, Record(_LOCAL))
        await ctx.store.write(partial(_stop_if_a_command_has_more, ctx, origin, dropped))
    return changed


async def repair_all(ctx: Context) -> None:
    """For an adoption that has asked every publisher: damage found just after it would stop the node again."""
    if _only_a_command_publishes(ctx):
        days = await ctx.store.read(
            lambda tx: [(origin, day.day) for origin in tx.lines.origins() for day in tx.lines.days(origin)]
        )
        async with ctx.part(PublicFiles).exclusive():
            ctx.signer.damage.update(days)
            await repair(ctx)


def _only_a_command_publishes(ctx: Context) -> bool:
    return ctx.signer.setup.commands and not ctx.signer.setup.git


def _stop_if_a_command_has_more(ctx: Context, origin: str, dropped: list[int], tx: Tx) -> None:
    custody, end = tx.custody.get(), tx.chains.get(origin)
    lost = end and any(seq <= end.seq and not tx.lines.at(origin, seq) for seq in dropped)
    if lost and _only_a_command_publishes(ctx) and custody.is_original:
        why = "Lines in the store were damaged, and only the publisher's copy may have them"
        tx.custody.set(replace(custody, stopped=why, state_rev=tx.revisions.current))
        incidents.report_fence(ctx, tx)
