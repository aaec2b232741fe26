import click

from witness.cli._libraries import import_aiohttp, import_structlog
from witness.cli._options import config_path


@click.command("run")
def command() -> None:
    """Run the witness as a daemon.

    SIGTERM stops it, and SIGHUP reloads the configuration.
    """
    import asyncio
    import gc
    import signal

    orders: list[signal.Signals] = []
    handled = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT)
    for number in handled:  # one that comes during the imports must not kill us
        signal.signal(number, lambda number, _: orders.append(signal.Signals(number)))

    import_structlog()
    import_aiohttp()

    import uvloop

    from witness.admin import in_force
    from witness.cli._logging import start_logging
    from witness.cli._progress import progress_bars
    from witness.config.load import load
    from witness.intake.mirroring import PROGRESS
    from witness.system.malloc import return_freed_memory
    from witness.web.daemon import Daemon

    path = config_path()

    async def main() -> None:
        daemon = Daemon(lambda: load(path), lambda config: in_force.keep(path, config))
        for number in handled:
            asyncio.get_running_loop().add_signal_handler(number, daemon.order, number)
        for order in orders:
            daemon.order(order)
        gc.freeze()  # the imports are never garbage
        await daemon.run()

    gc.set_threshold(2000)  # a daemon's garbage must not pile up as a short command's may
    return_freed_memory()
    start_logging()
    with progress_bars() as progress:
        PROGRESS.set(progress)
        uvloop.run(main())
