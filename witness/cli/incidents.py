from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH, URL, json_option
from witness.cli._output import say, say_json, say_table
from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.core.findings import Kind, Level
from witness.core.jsontext import Json, indented
from witness.core.wording import counted

if TYPE_CHECKING:
    from witness.store.incidents import Incident
    from witness.store.store import Tx

_CLOSED = 200

all_option = click.option("--all", "closed_too", is_flag=True, help="Include the incidents that have ended.")


@click.group("incidents", invoke_without_command=True)
@all_option
@json_option
@click.pass_context
def command(ctx: click.Context, closed_too: bool, as_json: bool) -> None:
    """List, show, explain and resolve incidents.

    With no subcommand, it lists them.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_incidents, closed_too=closed_too, as_json=as_json)


@command.command("list")
@all_option
@json_option
def list_incidents(closed_too: bool, as_json: bool) -> None:
    """List the open incidents, gravest first."""
    from witness.cli._node import read_at_rest, read_store, running_config
    from witness.incidents import incident_json
    from witness.incidents.wording import about
    from witness.report.health import Health

    def collect(tx: "Tx") -> list[Json]:
        closed = [*tx.incidents.closed(_CLOSED), *tx.incidents.diverged()] if closed_too else []
        return [
            incident_json(tx, found) for found in {i.id: i for i in (*tx.incidents.open(), *closed)}.values()
        ]

    found = read_store(config := running_config(), collect)
    if as_json:
        say_json({"incidents": found})
    elif not found:
        say("No incidents." if closed_too else "No open incidents.")
        concerns = read_at_rest(config, lambda tx, process: Health(config, tx, process).concerns)
        for concern, detail in concerns.items():
            if concern.level is not Level.OK:
                say(f"But that says little. {detail}.", level=concern.level)
    else:
        rows = [(i["id"], i["level"], i["kind"], about(i), i["opened_at"], _ending(i)) for i in found]
        say_table(("ID", "LEVEL", "KIND", "ABOUT", "OPENED", "CLOSED"), rows)


def _ending(incident: Json) -> str:
    return "former key: halts nothing" if incident["former_key"] else incident["closed_at"] or "open"


@command.command("show")
@click.argument("id", help="The incident's id, from `witness incidents`.")
@click.option(
    "--save",
    type=PATH,
    metavar="FILE",
    help="Write its evidence to this new file, for `witness evidence verify`.",
)
@json_option
def show(id: str, save: Path | None, as_json: bool) -> None:
    """Show what an incident proves, and what to do."""

    from witness.cli._node import read_store, running_config
    from witness.incidents import incident_json
    from witness.incidents.wording import about, meaning_of
    from witness.system.files import write_atomic

    incident = read_store(
        running_config(), lambda tx: (found := tx.incidents.get(id)) and incident_json(tx, found)
    )
    if not incident:
        raise _unknown(id)
    if save:
        if not incident["evidence"]:
            raise LocalError(f"incident {id} is {incident['level']}; only a diverged one has evidence.")
        write_atomic(save, indented(incident["evidence"][0]), overwrite=False)
    if as_json:
        return say_json(incident)
    meaning = meaning_of(incident)
    say(f"{incident['level']} {incident['kind']}: {about(incident)}", level=incident["level"], bold=True)
    for label, text in (
        ("Opened", incident["opened_at"]),
        ("Closed", incident["closed_at"] and _ending(incident)),
        ("Resolution", incident["resolution"]),
        ("It covers", incident["covers_size"] and f"conflicting heads up to size {incident['covers_size']}"),
        ("Repeats", incident["repeats"] and counted(incident["repeats"], "more time")),
        ("Detail", incident["detail"]),
        ("Difference", incident["explanation"] and incident["explanation"]["summary"]),
        ("What happened", meaning.happened),
        ("It proves", meaning.proves),
        ("It does not prove", meaning.does_not_prove),
        ("What to do", None if incident["closed_at"] and not incident["former_key"] else meaning.next),
        ("Evidence", incident["evidence"] and (f"saved as {save}" if save else "save it with --save FILE")),
        ("More", incident["kind"] == Kind.SPLIT_VIEW and f"witness incidents explain {id}"),
    ):
        if text:
            say(f"{label + ':':<19}{text}")
    return None


def _unknown(id: str) -> LocalError:
    return LocalError(f"there is no incident {printable(id)}. See `witness incidents list --all`.")


@command.command("explain")
@click.argument("id", help="The id of a split-view, from `witness incidents`.")
@click.option(
    "--url",
    type=URL,
    help="Also read from this other address of the log, such as a replica. It needs no trust.",
)
@click.option(
    "--offline", is_flag=True, help="Show only what was kept, and exit 0. It needs no key, and asks nobody."
)
@json_option
def explain(id: str, url: str | None, offline: bool, as_json: bool) -> int:
    """Show where a fork's branches part, and what differs.

    It also says which branch the log keeps. For that it asks the log for its newest head, a consistency
    proof and its entries. The daemon may be running.

    Exits 0 once it is decided whether the log still extends our last head, either way, and 3 while it is
    not.
    """
    from witness.cli._explanation import say_explanation
    from witness.cli._node import read_store, running_config, with_node
    from witness.cli._progress import progress_bars
    from witness.explain import asking, explaining
    from witness.explain.account import account

    if url and offline:
        raise click.UsageError("--offline asks nobody, so it takes no --url")
    config = running_config()
    incident, fork = read_store(
        config, lambda tx: (forked := _fork(tx, id), explaining.kept_fork(tx, forked))
    )
    found: Json
    if offline:
        found = account(fork, explaining.format_of(config, incident.log)) | {"now": None, "troubles": []}
    else:
        with progress_bars() as progress:
            found = with_node(config, lambda ctx: asking.ask(ctx, incident, url, progress))
    found = {"id": id} | incident.log.json() | found
    if as_json:
        say_json(found)
    else:
        say_explanation(found, incident.log, is_open=incident.closed_at is None)
    return 0 if offline or found["now"]["extends_our_head"] is not None else Level.OUTAGE.exit_code


def _fork(tx: "Tx", id: str) -> "Incident":
    if not (incident := tx.incidents.get(id)):
        raise _unknown(id)
    if incident.kind is not Kind.SPLIT_VIEW or not tx.incidents.evidence_of(id):
        raise LocalError(
            f"incident {id} is {incident.kind}; only a proved fork has branches. See `witness incidents show {id}`."
        )
    return incident


@command.command("resolve")
@click.argument("id", help="The incident's id, from `witness incidents`.")
@click.option(
    "--note", "--reason", "words", default="", metavar="TEXT", help="Why it is resolved. This is published."
)
@json_option
def resolve(id: str, words: str, as_json: bool) -> None:
    """End a diverged incident, so that the node signs again.

    It then signs only what extends its own last head. The evidence stays published. The daemon may be
    running.
    """
    from witness.cli._node import running_config, with_node
    from witness.compare import forks, resolutions
    from witness.incidents import incident_json
    from witness.publish.publishing import Publishing
    from witness.runtime.context import Context
    from witness.signer.fence import Fence, Stopped

    async def work(ctx: Context) -> tuple[Json, int, Fence]:
        incident = await ctx.store.write(lambda tx: resolutions.resolve(ctx, tx, id, words))
        await ctx.part(Publishing).write_files()
        return await ctx.store.read(
            lambda tx: (
                incident_json(tx, incident),
                len(forks.halting(tx, incident.log.origin)),
                ctx.signer.fence(tx),
            )
        )

    incident, others, fence = with_node(running_config(), work)
    if as_json:
        return say_json(incident)
    if incident["covers_size"]:
        say(f"Conflicting heads up to size {incident['covers_size']:,} will be reported, but halt nothing.")
    if others:
        say(f"Resolved {id}. Signing stays halted by {others} more; see `witness incidents`.")
    elif isinstance(fence, Stopped):
        say(f"Resolved {id}. The node still signs nothing. {fence.advice}.")
    else:
        say(
            f"Resolved {id}. From the next poll the node signs again, but only heads that extend its own last."
        )
    return None
