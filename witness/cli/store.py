from pathlib import Path

import click

from witness.cli._options import json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.errors import LocalError
from witness.core.wording import counted


@click.group("store")
def command() -> None:
    """Show the store, adopt it, or move it to PostgreSQL."""


@command.command("show")
@json_option
def show(as_json: bool) -> None:
    """Show where the store is.

    For PostgreSQL, it also shows which nodes are running, and which one leads.
    """
    from witness.cli._node import read_store
    from witness.store.connect import shared_address, store_name
    from witness.system.clock import iso

    config = load_config()
    logs, nodes = read_store(config, lambda tx: tx.logs.count()), None
    if address := shared_address(config):
        from witness.store.seat import members

        nodes = [
            {
                "node": member.name,
                "role": "leader" if member.leads else "follower",
                "since": iso(member.since),
            }
            for member in members(address)
        ]
    if as_json:
        return say_json({"store": store_name(config), "logs": logs, "nodes": nodes})
    say(f"Store: {store_name(config)}")
    say(f"Logs:  {logs:,}")
    if nodes:
        say_table(("NODE", "ROLE", "CONNECTED SINCE"), [list(node.values()) for node in nodes])
    elif address:
        say("No node is running.")
    return None


@command.command("adopt")
@click.option(
    "--from",
    "folders",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="DIR",
    help="Also read this copy of `public_dir`, such as the one that a command publishes to. Repeatable.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Ask the publishers and the peers, and take in what they say, but stay stopped.",
)
@json_option
def adopt(folders: tuple[Path, ...], dry_run: bool, as_json: bool) -> int:
    """Let a node that has stopped signing go on.

    Stop every other node with this key first. It asks the publishers and the peers what the key has signed,
    goes on from the furthest, and says whom it could not ask. They may all be behind, so it rests on your
    word that the key has signed nothing else. Exits 3 if the node then stops for another reason.
    """
    from witness.cli._adopting import ask_and_adopt, report
    from witness.cli._node import with_node

    outcome = with_node(
        load_config(), lambda ctx: ask_and_adopt(ctx, folders, dry_run=dry_run, as_json=as_json)
    )
    return report(outcome, as_json)


@command.command("migrate")
@click.option(
    "--to", "url", metavar="URL", help="The database's postgresql:// URL. Default: `store` in [node]."
)
@json_option
def migrate(url: str | None, as_json: bool) -> None:
    """Move the witness from SQLite to PostgreSQL.

    It copies the store into an empty database, and verifies the copy. From then on the SQLite file signs
    nothing, even for a daemon that is still running. Afterwards, set `store` in [node] and restart the
    node.
    """
    from functools import partial

    from witness.admin.moving import leave_file, note_if_copy
    from witness.cli._logging import start_logging
    from witness.store import migrate as moving
    from witness.store.connect import shared_address, sqlite_path
    from witness.store.pgsession import Address

    config = load_config()
    if not (address := shared_address(config) if url is None else Address(url)):
        raise LocalError('name the database: set store = "postgresql://..." in [node], or give --to URL.')
    start_logging()
    counts = moving.migrate(sqlite_path(config), address, partial(note_if_copy, config))
    leave_file(config)
    if as_json:
        return say_json({"from": str(sqlite_path(config)), "to": str(address), "rows": counts})
    say(
        f"Moved the witness to {address}: {counted(sum(counts.values()), 'row')}, each compared with its original."
    )
    say(f"{sqlite_path(config)} signs no more. Leave it in place: it stops a start without `store`.")
    if url:  # not repeated, since it may hold a password
        say("Set `store` in [node] to the whole URL that you gave to --to, with its user and its options.")
    return say("Then restart the node." if url else "Restart the node.")
