"""The `witness trail` commands that check a trail or a disclosure, and change nothing."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import PATH, json_option
from witness.cli._output import say_json
from witness.cli._trail_options import (
    Command,
    Pairs,
    folder_argument,
    identity_option,
    open_folder,
    read_runs,
    read_witnesses,
    reports_broken,
    witness_option,
)
from witness.cli._trail_replay import View, show_environment, view_options, write_page

if TYPE_CHECKING:
    from witness.trail.event import Event
    from witness.trail.folder import Folder
    from witness.trail.trust import Answers, Trust

unanchored_option = click.option(
    "--allow-unanchored",
    is_flag=True,
    help="Exit 0 even for events that the trail's holder could have forged.",
)
anchored_option = click.option(
    "--anchored",
    is_flag=True,
    help="With --allow-unanchored: still demand a cosignature, under the folder's keys.",
)
incomplete_option = click.option(
    "--allow-incomplete", is_flag=True, help="Exit 0 even if a recording has a gap, or has not ended."
)


def trust_options(function: Command) -> Command:
    """Hands the command `folder`, `trust` and `answers`."""

    @folder_argument
    @click.option("--online", is_flag=True, help="Ask the witnesses which head they hold.")
    @click.option("--key", metavar="VKEY", help="Your own copy of the trail's vkey.")
    @witness_option("Trust and ask this witness, in place of the folder's list. Repeatable.")
    @click.option("--policy", type=PATH, metavar="FILE", help="Your own key and witnesses, as a tlog-policy.")
    @identity_option
    @functools.wraps(function)
    def command(
        path: Path,
        online: bool,
        key: str | None,
        pairs: Pairs,
        policy: Path | None,
        identity: Path | None,
        **rest: Any,
    ) -> Any:
        from witness.trail.trust import Trust
        from witness.trail.verify import ask_witnesses

        folder, trust = open_folder(path, identity), Trust.brought(key, read_witnesses(pairs), policy)
        return function(folder, trust, ask_witnesses(folder, trust) if online or pairs else None, **rest)

    return command


@click.command()
@trust_options
@unanchored_option
@anchored_option
@incomplete_option
@json_option
def verify(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    allow_unanchored: bool,
    anchored: bool,
    allow_incomplete: bool,
    as_json: bool,
) -> int:
    """Check a trail, and name the first broken event.

    It also says what was not checked. Bring your own keys, with --policy, or with --key and --witness:
    nothing in the folder vouches for itself.

    Exits 0 only if every event is anchored under the key and the witnesses that you bring. Exits 4 if not,
    or if a recording is incomplete; 1 if the trail is broken; and 3 if a witness that was to be asked could
    not be compared.
    """
    from witness.cli._trail_output import exit_code, show_report
    from witness.trail.verify import examine

    report = examine(folder, trust, answers)
    say_json(report.json()) if as_json else show_report(report)
    allowed = allow_unanchored and (not anchored or 0 < report.events == report.anchored)
    return exit_code(report, report.suffices(allowed, allow_incomplete))


@click.command()
@trust_options
@click.option(
    "--full",
    is_flag=True,
    help="Show whole payloads. A page otherwise has the first 4,000 characters of each field.",
)
@click.option(
    "--events", "words", metavar="LIST", help="Show only these events, like 7,10-19. All are checked."
)
@view_options
@unanchored_option
@incomplete_option
@json_option
def replay(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    full: bool,
    words: str | None,
    view: View,
    allow_unanchored: bool,
    allow_incomplete: bool,
    as_json: bool,
) -> int:
    """Show the timeline, or what has changed around the agent.

    The timeline has its branches, and ends at the first broken event. Nothing that was recorded is
    executed.

    Exits as `witness trail verify` does. With --environment it also exits 4 unless all is the same or, with
    --restore, every file was restored.
    """
    from itertools import islice

    from witness.cli._trail_output import exit_code, show_timeline, show_timeline_json
    from witness.trail.redact import require_events
    from witness.trail.runs import Runs
    from witness.trail.timeline import Graph
    from witness.trail.verify import examined

    graph, asked = Graph(), read_runs([words or ""])
    with examined(folder, trust, answers, None if as_json and not view.html else graph.learn) as (
        report,
        lines,
    ):
        sound = report.events if not report.fault or report.fault.event is None else report.fault.event
        if report.intact:
            require_events(asked, report.events)
        chosen = asked if asked.spans else Runs([(0, sound)])
        enough = report.suffices(allow_unanchored, allow_incomplete)

        def events() -> Iterator["Event"]:
            return map(
                folder.reader(), islice(lines.forward() if lines else (), min(sound, chosen.spans[-1][1] + 1))
            )

        if view.environment:
            enough &= show_environment(view, folder, events, report, as_json)
        elif view.html:
            write_page(view, events, graph, chosen, report, full, as_json)
        elif as_json:
            show_timeline_json(events(), report, chosen)
        else:
            show_timeline(events(), report, graph, full, chosen)
    return exit_code(report, enough)


@click.command()
@trust_options
@click.argument("file", type=PATH, help="The file whose bytes to trace.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    metavar="N",
    help="List this many of the nearest sources, and of the nearest steps.",
)
@unanchored_option
@anchored_option
@incomplete_option
@json_option
def memory(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    file: Path,
    limit: int,
    allow_unanchored: bool,
    anchored: bool,
    allow_incomplete: bool,
    as_json: bool,
) -> int:
    """Say which event wrote a file's bytes, and what led to it.

    Exits 0 only if the write is anchored under the key and the witnesses that you bring. Exits 1 if no
    recorded event wrote the bytes or the trail is broken, and 3 if a witness could not be compared. Exits 4
    if the write is not so anchored, if the trail last wrote other bytes to that file, if a write that is
    redacted or names no digest leaves it open, or if a recording is incomplete.
    """
    from witness.cli._trail_output import exit_code, show_provenance
    from witness.trail.memory import trace

    found = trace(folder, file, trust, answers, limit)
    allowed = allow_unanchored and (not anchored or found.rests_on <= found.report.anchored)
    enough = found.suffices(allowed, allow_incomplete)
    return show_provenance(found, file, as_json) or exit_code(found.report, enough)


@click.command()
@click.argument("file", type=PATH, help="A file from `witness trail disclose`.")
@click.option("--key", metavar="VKEY", help="Your own copy of the trail's vkey.")
@click.option(
    "--witness-key",
    "vkeys",
    metavar="VKEY",
    multiple=True,
    help="Demand a cosignature by one of these witnesses. Repeatable.",
)
@click.option("--policy", type=PATH, metavar="FILE", help="The key and the witnesses, as a tlog-policy.")
@unanchored_option
@incomplete_option
@json_option
@reports_broken
def check(
    file: Path,
    key: str | None,
    vkeys: Sequence[str],
    policy: Path | None,
    allow_unanchored: bool,
    allow_incomplete: bool,
    as_json: bool,
) -> int:
    """Check a disclosure, offline, and show its events.

    Exits 0 if it holds and your witnesses cosigned it, and 1 if it is forged. Exits 4 if they did not, or
    if it says that a recording in its trail is incomplete.
    """
    from witness.cli._trail_output import UNPROVEN, show_disclosed
    from witness.trail.disclose import check
    from witness.trail.trust import Trust

    disclosed = check(file, Trust.brought(key, (), policy, vkeys))
    show_disclosed(disclosed, as_json)
    whole = allow_incomplete or not disclosed.incomplete
    return 0 if whole and (disclosed.anchored or allow_unanchored) else UNPROVEN


COMMANDS = verify, replay, memory, check
