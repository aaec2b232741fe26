import click

from witness.cli._options import json_option, load_config


@click.command("status")
@json_option
def command(as_json: bool) -> int:
    """Show the logs, the peers and the open incidents.

    Exits 0 if all is well, 1 for diverged, 4 for suspect and 3 for an outage.
    """
    from witness.cli._node import read_store
    from witness.cli._report import report
    from witness.report.status import snapshot

    config = load_config()
    return report(read_store(config, lambda tx: snapshot(config, tx)), as_json)
