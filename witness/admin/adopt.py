"""Ending a stop. Every outside record is asked first, but none can clear a node: that takes the operator's word."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from gossip import roster
from witness import incidents
from witness.compare import discovery
from witness.compare.peers import Peers
from witness.core.custody import Reach, Remote
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.findings import NO_LOG, Kind
from witness.publish import copies, records, recovered
from witness.publish.destination import Fetched
from witness.publish.publishers import Publisher
from witness.publish.publishing import Publishing
from witness.runtime.context import Context
from witness.signer.fence import Stopped, left
from witness.signer.lines import lost_lines
from witness.store.store import Tx
from witness.system.files import cause

PUBLISHER = "the publisher"

_FORMER = "the former place of the published files"


@dataclass(frozen=True, slots=True)
class Asked:
    record: str
    trouble: str | None  # why it could not be asked
    is_down: bool = False  # it might have answered
    left: str = ""  # it is a `Remote` that the node no longer publishes to
    settles: bool = False  # and a copy would still go on from it


async def is_stopped(ctx: Context) -> bool:
    return isinstance(await ctx.store.read(ctx.signer.fence), Stopped)


async def ask_outside(ctx: Context, folders: Sequence[Path]) -> list[Asked]:
    """Take in what others hold of our key's. `folders` are copies of `public_dir`."""
    config, asked = ctx.config, []
    for folder in folders:
        if not (await copies.take_in(ctx, folder, "a copy of the published files")).marks:
            raise LocalError(f"{folder} holds no record of this key. Name a copy of public_dir.")
        asked.append(Asked(f"the folder {folder}", None))
    for publisher in ctx.part(Publishing).publishers:
        asked += await _ask_publisher(ctx, publisher)
    if not ctx.part(Publishing).decider and (remote := await _remote_on_record(ctx)):
        asked.append(_out_of_reach(remote))
    await ctx.part(Publishing).settle()

    await discovery.keep_roster(ctx)
    asked += await _ask_peers(ctx)
    unasked = await ctx.store.read(lambda tx: roster.undiscovered(config, tx))
    asked += [Asked(f"the peer {domain}", "its DNS record could not be read") for domain in unasked]

    one_way = "it is sent our countersignatures, but has no way to give them back"
    asked += [Asked(f"the {entry.subject}", one_way) for entry in config.subscriber]
    asked += [Asked(f"the registry {entry.origin}", one_way) for entry in config.registry if entry.witness_id]
    if await ctx.store.read(lambda tx: tx.custody.get().shared):
        asked.append(Asked("the other nodes of this database", "name each one's public_dir with --from"))
    if ctx.signer.setup.cosigns:
        asked.append(Asked("the C2SP logs", "only a journal records what they were cosigned"))
    return asked


async def _ask_peers(ctx: Context) -> list[Asked]:
    peers = ctx.part(Peers)
    return await asyncio.gather(
        *(_ask(f"the peer {peer.name}", peers.recall(peer)) for peer in await peers.all())
    )


async def _ask(record: str, asking: Awaitable[str | None]) -> Asked:
    try:
        return Asked(record, await asking)
    except (Outage, Invalid, OSError) as error:
        return Asked(record, cause(error), is_down=True)


async def _ask_publisher(ctx: Context, publisher: Publisher) -> list[Asked]:
    source = f"{PUBLISHER} {publisher.name}"
    try:
        with copies.scratch_folder(ctx.config) as folder:
            if (fetched := await publisher.fetch(folder, whole=True)) is None:
                remedy = "Set its read_back, or name a copy of its files with --from"
                return [Asked(source, f"a command cannot be read from. {remedy}")]
            journal = (await copies.take_in(ctx, folder, source)).marks
        asked = [Asked(source, None if journal else "it holds no record of this key")]
        if publisher is ctx.part(Publishing).decider:
            named = {await _remote_on_record(ctx), journal.remote if journal else ""}
            asked += [
                await _ask_former(ctx, fetched, place) for place in sorted(named - {"", fetched.remote})
            ]
        return asked
    except (Outage, Invalid, OSError) as error:
        return [Asked(source, cause(error), is_down=True)]


async def _ask_former(ctx: Context, present: Fetched, remote: str) -> Asked:
    """The clone is of another repository, or on another branch, or has moved the files."""
    former, now = Remote.parse(remote), Remote.parse(present.remote)
    if former.digest != now.digest or not present.fetch_from:
        return _out_of_reach(remote)
    with copies.scratch_folder(ctx.config) as folder:
        await present.fetch_from(former, folder)
        journal = (await copies.take_in(ctx, folder, _FORMER)).marks
    moved = (former.branch, former.folder) != (now.branch, now.folder)
    settles = journal and moved and journal.reach <= Reach.GIT and journal.remote != present.remote
    return Asked(_FORMER, None, left=remote, settles=bool(settles))


def _out_of_reach(remote: str) -> Asked:
    return Asked(_FORMER, f"name a clone of it with --from. {left(remote)}", left=remote)


async def _remote_on_record(ctx: Context) -> str:
    return await ctx.store.read(lambda tx: tx.custody.get().remote)


async def adopt(ctx: Context, asked: Sequence[Asked]) -> None:
    """From now on this store counts as holding all that the key has signed."""
    if former := next((each.left for each in asked if each.settles), None):
        raise LocalError(f"{left(former)}, and run this again. What it holds has been taken in.")

    def end_incident(tx: Tx) -> None:
        for incident in tx.incidents.open_of(NO_LOG):
            if incident.kind is Kind.SIGNING_STOPPED:
                incidents.close(
                    ctx, tx, replace(incident, resolution="The operator adopted the store."), "resolved"
                )

    def note_losses(tx: Tx) -> bool:
        for origin in ctx.pins.registries:
            ctx.signer.lines.note_losses(tx, origin)
        return any(lost_lines(tx, origin) for origin in ctx.pins.registries)

    if not any(each.trouble for each in asked if each.record.startswith(PUBLISHER)):
        await records.repair_all(ctx)
    missed = [each.record.removeprefix(f"{PUBLISHER} ") for each in asked if each.is_down]
    await ctx.store.write(partial(recovered.note_missed, ctx, missed))
    await ctx.signer.custodian.adopt(end_incident, leaves_remote=any(each.left for each in asked))
    if await ctx.store.write(note_losses):
        await _ask_peers(ctx)  # the note has begun today's file, in which their single lines now have a place
    await ctx.part(Publishing).write_files()
