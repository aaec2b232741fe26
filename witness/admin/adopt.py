"""Ending a stop. Every outside record is asked first, but none can clear a node: that takes the operator's word."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gossip import roster
from witness import incidents
from witness.compare import discovery
from witness.compare.peers import Peers
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.findings import NO_LOG, Kind
from witness.publish import publishing
from witness.publish.publishers import Publisher
from witness.publish.publishing import Publishing
from witness.runtime.context import Context
from witness.signer.fence import Stopped
from witness.store.store import Tx
from witness.system.files import cause

PUBLISHER = "the publisher"


@dataclass(frozen=True, slots=True)
class Asked:
    record: str
    trouble: str | None  # why it could not be asked
    is_down: bool = False  # it might have answered


async def is_stopped(ctx: Context) -> bool:
    return isinstance(await ctx.store.read(ctx.signer.fence), Stopped)


async def ask_outside(ctx: Context, folders: Sequence[Path]) -> list[Asked]:
    """Take in what others hold of our key's. `folders` are copies of `public_dir`."""
    config, asked = ctx.config, []
    for folder in folders:
        if not (await publishing.take_copy(ctx, folder, "a copy of the published files")).marks:
            raise LocalError(f"{folder} holds no record of this key. Name a copy of public_dir.")
        asked.append(Asked(f"the folder {folder}", None))
    for publisher in ctx.part(Publishing).publishers:
        asked.append(await _ask(f"{PUBLISHER} {publisher.name}", _ask_publisher(ctx, publisher)))
    await ctx.part(Publishing).settle()

    await discovery.keep_roster(ctx)
    peers = ctx.part(Peers)
    asked += await asyncio.gather(
        *(_ask(f"the peer {peer.name}", peers.ask(peer)) for peer in await peers.all())
    )
    unasked = await ctx.store.read(lambda tx: roster.undiscovered(config, tx))
    asked += [Asked(f"the peer {domain}", "its DNS record could not be read") for domain in unasked]

    one_way = "it is sent our countersignatures, but has no way to give them back"
    asked += [Asked(f"the {entry.subject}", one_way) for entry in config.subscriber]
    asked += [Asked(f"the registry {entry.origin}", one_way) for entry in config.registry if entry.witness_id]
    if ctx.signer.setup.cosigns:
        asked.append(Asked("the C2SP logs", "only a journal records what they were cosigned"))
    return asked


async def _ask(record: str, asking: Awaitable[str | None]) -> Asked:
    try:
        return Asked(record, await asking)
    except (Outage, Invalid, OSError) as error:
        return Asked(record, cause(error), is_down=True)


async def _ask_publisher(ctx: Context, publisher: Publisher) -> str | None:
    source = f"{PUBLISHER} {publisher.name}"
    with publishing.scratch_folder(ctx) as folder:
        if (fetched := await publisher.fetch(folder, whole=True)) is None:
            return "a command cannot be read from. Set its read_back, or name a copy of its files with --from"
        journal = (await publishing.take_copy(ctx, folder, source)).marks
    # The clone may be on another branch, or of another repository, than the key has published to.
    named = {await ctx.store.read(lambda tx: tx.custody.get().remote), journal.remote if journal else ""}
    for _, place, branch in map(str.split, sorted(named - {"", fetched.remote})):
        if fetched.fetch_branch and place == fetched.remote.split()[1]:
            with publishing.scratch_folder(ctx) as folder:
                await fetched.fetch_branch(branch, folder)
                journal = (await publishing.take_copy(ctx, folder, source)).marks or journal
        elif publisher is ctx.part(Publishing).decider:
            return "this key has published to another repository before. Name a clone of that with --from"
    return None if journal else "it holds no record of this key"


async def adopt(ctx: Context) -> None:
    """From now on this store counts as holding all that the key has signed."""

    def end_incident(tx: Tx) -> None:
        for incident in tx.incidents.open_of(NO_LOG):
            if incident.kind is Kind.SIGNING_STOPPED:
                incidents.close(
                    ctx, tx, replace(incident, resolution="The operator adopted the store."), "resolved"
                )

    def note_losses(tx: Tx) -> None:
        for origin in ctx.pins.registries:
            ctx.signer.lines.note_losses(tx, origin)

    await ctx.signer.custodian.adopt(end_incident)
    await ctx.store.write(note_losses)
    await ctx.part(Publishing).write_files()
