"""`witness search`: what a watch does, once, over a range of entries."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH, json_option, load_config
from witness.cli._output import say
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Level
from witness.core.head import LogId
from witness.core.jsontext import indented

if TYPE_CHECKING:
    from witness.config.schema import Config
    from witness.config.watches import Target
    from witness.store.store import Store
    from witness.watch.matching import Found
    from witness.watch.search import Searched

_INDEX = click.IntRange(0)

Texts = tuple[str, ...]


@click.command()
@click.option(
    "--citizen",
    multiple=True,
    metavar="HANDLE",
    help="This citizen's key events, in a 1F916 registry. Repeatable.",
)
@click.option(
    "--key",
    "keys",
    multiple=True,
    metavar="KEY",
    help="With --citizen: a key that it is expected to use. Repeatable.",
)
@click.option(
    "--domain",
    multiple=True,
    metavar="NAME",
    help="Certificates for this domain or its subdomains, in static CT logs. Repeatable.",
)
@click.option(
    "--module",
    multiple=True,
    metavar="PATH",
    help="This module and all below it, in the Go checksum database. Repeatable.",
)
@click.option(
    "--identity",
    multiple=True,
    metavar="NAME",
    help="Signatures by this address, `@domain` or URI, in Rekor v2. Repeatable.",
)
@click.option(
    "--key-hash",
    multiple=True,
    metavar="HEX",
    help="Signatures by the key with this SHA-256, in Sigsum and Rekor v2. Repeatable.",
)
@click.option("--pattern", multiple=True, metavar="TEXT", help="Exactly this text, in any log. Repeatable.")
@click.option(
    "--log", "logs", multiple=True, metavar="ORIGIN", help="Only this log; * stands for any text. Repeatable."
)
@click.option("--from", "first", type=_INDEX, metavar="INDEX", help="The first entry. Default: 0.")
@click.option("--to", "last", type=_INDEX, metavar="INDEX", help="The last entry. Default: the newest.")
@click.option("--newest", type=click.IntRange(1), metavar="COUNT", help="Only that many entries, at the end.")
@click.option(
    "--save",
    type=PATH,
    metavar="DIR",
    help="Write each match there with its proof, for `witness matches verify`.",
)
@json_option
def command(
    keys: Texts,
    logs: Texts,
    first: int | None,
    last: int | None,
    newest: int | None,
    save: Path | None,
    as_json: bool,
    **terms: Texts,
) -> int:
    """Search the logs' past entries.

    It looks for what the options name, or else for what the configured watches do, and sends no alert.
    Entries are checked against the heads that the node holds, so run `witness once` first.

    Exits 0 if every entry was searched, match or no match, and 3 if not. Without --to, it also exits 3
    while the log has an open incident.
    """
    from witness.cli._node import with_store
    from witness.cli._progress import progress_bars
    from witness.system.client import Client
    from witness.watch.search import Range, Search

    if first is not None and (newest or (last is not None and last < first)):
        raise click.UsageError("--from goes with no --newest, and with no --to that is below it.")
    if keys and not terms["citizen"]:
        raise click.UsageError("--key goes with --citizen. For Sigsum and Rekor, give --key-hash.")
    config = load_config()
    chosen, output = _targets(config, terms, keys, logs), _Output(config, save, as_json)

    async def work(store: "Store") -> list["Searched"]:
        async with Client(config.node.timeout, contact=config.node.contact) as http:
            with progress_bars() as progress:
                wanted = Range(first or 0, last, newest)
                search = Search(config, store, http, wanted, output.found, progress or (lambda *_: None))
                return [searched for target in chosen if (searched := await search.of(target))]

    return output.end(with_store(config, work)).exit_code


def _targets(config: "Config", terms: dict[str, Texts], keys: Texts, logs: Texts) -> list["Target"]:
    from msgspec.structs import replace

    from witness.config import watches

    try:
        sections = [
            watches.WatchSection(
                name=f"--{field.replace('_', '-')}",
                keys=watches.Texts(keys) if keys and field == "citizen" else None,
                log=watches.Texts(logs) or None,
                start=None,
                **{field: watches.Texts(given)},
            )
            for field, given in terms.items()
            if given
        ]
        found = watches.targets_of(config, sections or [replace(each, start=None) for each in config.watch])
    except (Invalid, ValueError) as error:
        raise LocalError(f"{error}.") from None
    if not found:
        raise click.UsageError("Say what to search for, since the configuration has no [[watch]].")
    if unwatched := [name for name in logs if not any(target.is_called(name) for target in found)]:
        raise LocalError(f"no [[watch]] is on the log {unwatched[0]}. Say what to search for.")
    return [target for target in found if not logs or any(map(target.is_called, logs))]


class _Output:
    """Prints each match as it is found, so that memory does not grow with them."""

    def __init__(self, config: "Config", folder: Path | None, as_json: bool) -> None:
        self._node = config.node
        self._folder = folder
        self._as_json = as_json
        self._begun = False
        if folder:
            folder.mkdir(parents=True, exist_ok=True)

    def found(self, log: LogId, found: "Found") -> None:
        from witness.system.clock import Clock
        from witness.system.files import write_atomic
        from witness.watch import alerts

        alert = alerts.compose(alerts.match_of(log, found, Clock().now()), self._node)
        if self._folder:
            write_atomic(self._folder / f"{alert['id']}.json", indented(alert))
        if self._as_json:
            fields = ("id", "kind", "registry", "log", "subject", "detail", "index", "proof")
            shown = json.dumps({name: alert[name] for name in fields})
            click.echo((",\n" if self._begun else '{"matches": [\n') + shown, nl=False)
        else:
            say(f"{alert['id']}  {found.topic} in {log}", bold=True)
            say(f"  {found.detail}")
        self._begun = True

    def end(self, searched: list["Searched"]) -> Level:
        whole = searched and not any(each.trouble or each.unparsable for each in searched)
        level = Level.OK if whole else Level.OUTAGE
        if self._as_json:
            logs = [
                each.log.json()
                | {"from": each.start, "searched": each.end - each.start, "matches": each.matches}
                | {"unparsable": each.unparsable, "trouble": each.trouble}
                for each in searched
            ]
            opening = "\n" if self._begun else '{"matches": ['
            click.echo(f'{opening}],\n"logs": {json.dumps(logs)},\n"level": "{level}"}}')
            return level
        for each in searched:
            read = f"entries {each.start:,} to {each.end - 1:,}" if each.end > each.start else "no entries"
            unparsable = f", and {each.unparsable:,} could not be parsed" if each.unparsable else ""
            say(f"{each.log}: searched {read}; {each.matches:,} matched{unparsable}.")
            if each.trouble:
                say(f"  The search is not complete: {each.trouble}.", level=Level.OUTAGE)
        return level
