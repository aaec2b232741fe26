import click

from witness.cli._options import json_option


@click.command("status")
@json_option
def command(as_json: bool) -> int:
    """Show the verdict, the logs, the peers and open incidents.

    It reads the store, so it works whether or not the daemon runs.

    Exits 0 if all is well, 1 for diverged, 3 for an outage and 4 for suspect.
    """
    from witness.admin.inspection import at_rest
    from witness.cli._node import running_config, with_store
    from witness.cli._report import report
    from witness.core.jsontext import Json
    from witness.report.status import snapshot
    from witness.store.store import Store

    config = running_config()

    async def work(store: Store) -> Json:
        process = await at_rest(config, store)
        return await store.read(lambda tx: snapshot(config, tx, process=process))

    return report(with_store(config, work), as_json)
