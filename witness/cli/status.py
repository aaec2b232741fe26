import click

from witness.cli._options import json_option


@click.command("status")
@json_option
def command(as_json: bool) -> int:
    """Show the verdict, the logs, the peers and open incidents.

    It reads the store, so it works whether or not the daemon runs.

    Exits 0 if all is well, 1 for diverged, 3 for an outage and 4 for suspect.
    """
    from witness.cli._node import read_at_rest, running_config
    from witness.cli._report import report
    from witness.report.status import snapshot

    config = running_config()
    return report(read_at_rest(config, lambda tx, process: snapshot(config, tx, process=process)), as_json)
