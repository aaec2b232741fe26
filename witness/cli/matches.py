"""`witness matches`: what the watches have found, and checking its proof offline."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import FILE_OR_STDIN, PATH, Parsed, json_option, load_config, read_file_or_stdin
from witness.cli._output import say, say_json, say_table
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Level
from witness.core.jsontext import Json, indented, load_object
from witness.evidence.offline import Key, read_key
from witness.system.files import write_atomic

if TYPE_CHECKING:
    from witness.store.store import Tx

NOT_PROVED = 4

_limit_option = click.option(
    "--limit",
    type=click.IntRange(1, 100_000),
    default=50,
    metavar="COUNT",
    show_default=True,
    help="How many matches to list.",
)


@click.group("matches", invoke_without_command=True)
@_limit_option
@json_option
@click.pass_context
def command(ctx: click.Context, limit: int, as_json: bool) -> None:
    """List, show and check the entries that watches have found.

    With no subcommand, it lists them.

    Exits as `witness matches list` does.
    """
    if ctx.invoked_subcommand is None:
        ctx.exit(ctx.invoke(list_matches, limit=limit, as_json=as_json))


@command.command("list")
@_limit_option
@json_option
def list_matches(limit: int, as_json: bool) -> int:
    """List the newest matches.

    Exits 3 if the list may lack some: a watch is behind, the node is not doing its work, or a watched log
    has an open incident.
    """
    from witness.cli._node import read_at_rest
    from witness.report.health import Concern, Health, Process
    from witness.watch.alerts import compose
    from witness.watch.progress import head_in_doubt

    config = load_config()

    def collect(tx: "Tx", process: Process) -> tuple[list[Json], list[str]]:
        concerns = Health(config, tx, process).concerns if config.watch else {}
        doubts = [detail for concern, detail in concerns.items() if concern.level is Level.OUTAGE]
        doubts += filter(None, [concerns.get(Concern.WATCH_CATCHING_UP)])
        doubts += [f"In {each.log}, {why}" for each in config.targets if (why := head_in_doubt(tx, each.log))]
        return [compose(match, config.node) for match in tx.matches.newest(limit)], doubts

    found, doubts = read_at_rest(config, collect)
    if as_json:
        say_json({"matches": found, "incomplete": doubts})
    else:
        rows = [
            (m["id"], m["opened_at"], m["log"] or m["registry"], _entries(m), m["subject"]) for m in found
        ]
        if rows:
            say_table(("ID", "FOUND", "LOG", "ENTRY", "WHAT"), rows)
        else:
            say("No matches." if config.watch else "No matches: the configuration has no [[watch]].")
        for doubt in doubts:
            say(f"There may be more. {doubt}.", level=Level.OUTAGE)
    return Level.OUTAGE.exit_code if doubts else 0


def _entries(alert: Json) -> str:
    return str(alert["index"]) if alert["proof"] else f"{alert['count']} from {alert['index']}"


@command.command()
@click.argument("id", help="The match's id, from `witness matches`.")
@click.option(
    "--save", type=PATH, metavar="FILE", help="Write it to this file, for `witness matches verify`."
)
@json_option
def show(id: str, save: Path | None, as_json: bool) -> None:
    """Show one match, as its alert tells it."""
    from witness.cli._node import read_store
    from witness.incidents.text import as_text
    from witness.watch.alerts import compose

    config = load_config()
    if not (match := read_store(config, lambda tx: tx.matches.get(id))):
        raise LocalError("there is no match with that id; `witness matches` lists them.")
    alert = compose(match, config.node)
    if save and not match.proof:
        raise LocalError("that one stands for many entries, and has no proof. Use `witness search --save`.")
    if save:
        write_atomic(save, indented(alert))
    if as_json:
        say_json(alert)
        return
    say(alert["title"], bold=True)
    for line in ("", *as_text(alert).split("\n")):
        say(line)


@command.command()
@click.argument(
    "file",
    type=FILE_OR_STDIN,
    help="An alert, its `proof`, or `-` for standard input.",
)
@click.option(
    "--key",
    type=Parsed("key", read_key),
    required=True,
    help="The registry's key or the log's vkey, from a source that you trust.",
)
@click.option("--save-entry", type=PATH, metavar="FILE", help="Write the proved entry's bytes to FILE.")
@json_option
def verify(file: Path, key: Key, save_entry: Path | None, as_json: bool) -> int:
    """Check the proof that an entry is in a log.

    It needs no configuration and no network.

    Exits 0 if the entry is proved to be in a tree that the key signed, and 4 if it is not.
    """
    from witness.watch.proofs import check

    try:
        head, index, entry, summary = check(load_object(read_file_or_stdin(file), "the file"), key)
    except Invalid as error:
        if as_json:
            say_json({"proved": False, "reason": str(error)})
        else:
            say(f"Not proved: {error}.", level="suspect", bold=True)
        return NOT_PROVED
    if save_entry:
        write_atomic(save_entry, entry)
    log = head.log.name or head.log.origin
    limits = ["That what the entry says is true.", "That others were shown the same tree."]
    limits += ["Which handle a citizen's number has: the dossier says that."] if head.log.name else []
    if as_json:
        tree = {"tree_size": head.size, "root": head.root.hex()}
        say_json({"proved": True, "log": log, "index": index, **tree, "entry": summary, "not_proved": limits})
        return 0
    say(f"Proved: entry {index:,} of {log} is in a tree that the key signed ({head})", level="ok", bold=True)
    say(f"  It is {summary}")
    say("It does not prove:")
    for limit in limits:
        say(f"  - {limit}")
    return 0
