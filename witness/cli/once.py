import click

from witness.cli._libraries import import_aiohttp, import_structlog
from witness.cli._options import json_option, load_config


@click.command("once")
@json_option
def command(as_json: bool) -> int:
    """Do one whole round and exit, for cron and CI.

    A round polls, mirrors, compares with peers and feeds, publishes, alerts and reads the watched entries.
    It ends by printing the status.

    Exits 0 if all is well, 1 for diverged, 3 for an outage and 4 for suspect.
    """
    import asyncio
    import signal

    import_structlog()
    import_aiohttp()

    from witness.admin.inspection import daemon_serving
    from witness.cli._node import with_node
    from witness.cli._progress import progress_bars
    from witness.cli._report import report
    from witness.core.jsontext import Json
    from witness.intake.mirroring import PROGRESS
    from witness.node import cluster, reloads
    from witness.node.node import Node
    from witness.publish.publishing import Publishing
    from witness.report.health import Process
    from witness.report.status import snapshot
    from witness.runtime import presence
    from witness.runtime.context import Context

    async def work(ctx: Context) -> Json:
        if presence.no_daemon_here(ctx.config):
            await reloads.in_force(ctx)
        round = asyncio.create_task(cluster.once(Node(ctx)))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, round.cancel)
        await asyncio.wait([round])
        if round.cancelled():
            await ctx.workers.stop()
            await ctx.part(Publishing).write_files()
            raise click.Abort
        round.result()
        process = Process(daemon_serving(ctx.config))
        return await ctx.store.read(lambda tx: snapshot(ctx.config, tx, process=process))

    with progress_bars() as progress:
        PROGRESS.set(progress)
        outcome = with_node(load_config(), work, on_duty=True)
    return report(outcome, as_json)
