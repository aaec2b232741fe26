"""Trying a new `[[publish]]`, under the rules that the node's own publications keep."""

from witness.admin.adding.clone import Clone
from witness.admin.adopt import PUBLISHER, is_stopped
from witness.config.schema import Config
from witness.core.errors import LocalError, Outage
from witness.publish import copies, publishing
from witness.publish.folder import PublicFiles
from witness.publish.publishers import Publisher, publishers
from witness.runtime.context import Context


async def try_last(ctx: Context, extended: Config) -> None:
    """The last publisher of `extended`. Raises `Outage` if it does not work.

    A command is run, since nothing else shows what it does. A git remote is sent nothing: the first push
    must come with a journal that names it.
    """
    publisher = publishers(extended, ctx.http, ctx.clock)[-1]
    await publisher.check()
    await _take_what_it_holds(ctx, publisher)
    if remote := extended.publish[-1].git:
        await Clone(extended).check_push(remote)
    else:
        await _publish(ctx, publisher)


async def _take_what_it_holds(ctx: Context, publisher: Publisher) -> None:
    with copies.scratch_folder(ctx.config) as folder:
        await publisher.fetch(folder, whole=True)
        found = await copies.take_in(ctx, folder, f"{PUBLISHER} {publisher.name}")
    if found.strange:
        raise Outage(
            f"it holds a {min(found.strange)} that our key did not sign. Each witness needs its own place"
        )


async def _publish(ctx: Context, publisher: Publisher) -> None:
    public = ctx.part(PublicFiles)
    async with public.exclusive():
        await ctx.blocking(public.check_state)
    await ctx.blocking(public.days.check_all)
    if await is_stopped(ctx) or not await publishing.update_files(ctx):
        raise LocalError(
            "nothing was added: this node may not publish now, since its files may not be the newest. "
            "`witness status` says why."
        )
    await publisher.send(public.overrides(None))
    await publisher.confirm()
