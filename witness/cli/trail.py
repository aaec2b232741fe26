"""`witness trail`: record an agent's run, anchor it at witnesses, and check it."""

import functools
import io
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import DURATION, PATH, json_option
from witness.cli._output import say, say_json
from witness.cli._trail_options import (
    Command,
    Pairs,
    folder_argument,
    identity_option,
    note,
    open_folder,
    read_witnesses,
    warn,
    witness_option,
)
from witness.cli._trail_replay import View, capture, show_environment, view_options, write_page
from witness.cli._trail_setup import COMMANDS
from witness.cli._trail_wrap import wrap
from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.system.clock import Clock

if TYPE_CHECKING:
    from witness.trail.event import Event
    from witness.trail.folder import Folder
    from witness.trail.runs import Runs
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


def reports_broken(function: Command) -> Command:
    """A command that will not act on a broken trail exits 1, as `verify` would."""

    @functools.wraps(function)
    def command(**options: Any) -> int | None:
        from witness.cli._trail_output import show_refusal
        from witness.trail.chain import Broken

        try:
            return function(**options)
        except Broken as broken:
            return show_refusal(broken.fault, options.get("as_json", False))

    return command


def _runs(words: Sequence[str]) -> "Runs":
    from witness.trail.runs import Runs

    spans = []
    for word in " ".join(words).replace(",", " ").split():
        match = re.fullmatch("([0-9]{1,15})(?:-([0-9]{1,15}))?", word)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise Invalid(f"an event is a number like 7 or a range like 10-19, not {quoted(word)}")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return Runs(spans)


@click.group()
def command() -> None:
    """Keep a witnessed, tamper-evident trail of an agent's run. Needs no configuration.

    An intact trail proves neither that a decision was right nor that what was recorded is true.
    """


for other in (*COMMANDS, capture, wrap):
    command.add_command(other)


@command.command()
@folder_argument
@click.option("--anchor-every", type=DURATION, help="Also anchor on this timer, and at the end.")
@click.option("--quiet", "-q", is_flag=True, help="Print no event numbers.")
@click.option("--json", "as_json", is_flag=True, help='Print {"line": N, "seq": N} for each event.')
def record(path: Path, anchor_every: float | None, quiet: bool, as_json: bool) -> None:
    """Record JSON lines from standard input. Prints each event's number once it is on disk.

    \b
    {"kind": "tool_call", "actor": "planner", "parents": [], "payload": {"tool": "search"}}

    A parent is an earlier event's number, from 0, or counts back through this input: -1 is the line before.
    """
    from witness.trail import Trail
    from witness.trail.intake import Intake
    from witness.trail.recorder import Recorder

    if not isinstance(stream := getattr(sys.stdin, "buffer", None), io.BufferedIOBase):
        raise click.UsageError("standard input is closed; the events come from there")
    anchoring = nullcontext() if anchor_every is None else Trail(path).anchoring(anchor_every)
    intake = Intake(Recorder(open_folder(path), warn), Clock(), warn)
    form = '{{"line":{0},"seq":{1}}}' if as_json else "{1}"
    with anchoring:
        for batch in intake.record(stream):
            if batch and not quiet:
                click.echo("\n".join(form.format(*numbers) for numbers in batch))
    if not quiet and sys.stderr.isatty():
        note(f"Events recorded: {len(intake.recorded):,}.")


@command.command()
@folder_argument
@witness_option("Add this witness to the trail's list, or change its URL. Repeatable.")
@json_option
@reports_broken
def anchor(path: Path, pairs: Pairs, as_json: bool) -> int:
    """Sign the head, have the witnesses cosign it, and keep their cosignatures.

    Exits 0 if all cosigned, 3 if one did not, and 1 if the trail contradicts a head that it signed before.
    """
    from witness.cli._trail_output import show_anchoring
    from witness.trail import Trail

    return show_anchoring(Trail(path).anchor(*read_witnesses(pairs)), as_json)


@command.command()
@folder_argument
@witness_option("Add this witness to the trail's list, or change its URL. Repeatable.")
@click.option("--actor", default="operator", show_default=True, help="Who closes it.")
@click.option("--reason", help="Recorded in the clear and for good, so keep it free of secrets.")
@json_option
@reports_broken
def close(path: Path, pairs: Pairs, actor: str, reason: str | None, as_json: bool) -> int:
    """End the trail with a last event, and anchor that. Its witnesses then expect no more of it.

    Exits as `anchor` does. If a witness did not cosign, run it again.
    """
    from witness.cli._trail_output import show_anchoring
    from witness.trail import Trail

    anchoring = Trail(path).close(*read_witnesses(pairs), actor=actor, reason=reason)
    if not as_json:
        say("The trail is closed.")
    return show_anchoring(anchoring, as_json)


@command.command()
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
    """Name the first broken event, and say what was not checked.

    Exits 0 only if every event is anchored under the key and the witnesses that you bring, and 4 if not.
    Exits 1 if broken, and 3 if a witness that was to be asked could not be compared.
    """
    from witness.cli._trail_output import exit_code, show_report
    from witness.trail.verify import examine

    report = examine(folder, trust, answers)
    say_json(report.json()) if as_json else show_report(report)
    allowed = allow_unanchored and (not anchored or 0 < report.events == report.anchored)
    return exit_code(report, report.suffices(allowed, allow_incomplete))


@command.command()
@trust_options
@click.option("--full", is_flag=True, help="Show whole payloads.")
@click.option("--events", "words", metavar="LIST", help="Show only these, like 7,10-19. All are checked.")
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
    """Show the timeline with its branches, up to the first broken event. It executes nothing.

    Exits as `verify` does. With --environment it also exits 4 unless all is the same or, with --restore,
    every file was restored.
    """
    from itertools import islice

    from witness.cli._trail_output import exit_code, show_timeline, show_timeline_json
    from witness.trail.redact import require_events
    from witness.trail.runs import Runs
    from witness.trail.timeline import Graph
    from witness.trail.verify import examined

    graph, asked = Graph(), _runs([words or ""])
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


@command.command()
@trust_options
@click.argument("file", type=PATH)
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
    """Say which event wrote the bytes of FILE, and what led to it.

    Exits 0 only if the write is anchored under the key and the witnesses that you bring. Exits 1 if no
    recorded event wrote them, and 4 if the write is not so anchored, if the trail last wrote other bytes to
    that file, if a redacted write leaves it open, or if a recording is incomplete.
    """
    from witness.cli._trail_output import exit_code, show_provenance
    from witness.trail.memory import trace

    found = trace(folder, file, trust, answers, limit)
    allowed = allow_unanchored and (not anchored or found.rests_on <= found.report.anchored)
    enough = found.suffices(allowed, allow_incomplete)
    return show_provenance(found, file, as_json) or exit_code(found.report, enough)


@command.command()
@folder_argument
@click.argument("events", nargs=-1)
@click.option("--older-than", type=DURATION, help="Also every event older than this, like 30d.")
@click.option("--field", "fields", multiple=True, help="Only this field, like arguments.card. Repeatable.")
@click.option("--actor", default="operator", show_default=True, help="Who redacts.")
@click.option("--reason", help="Recorded in the clear and for good, so keep it free of secrets.")
@identity_option
@json_option
@reports_broken
def redact(
    path: Path,
    events: Sequence[str],
    older_than: float | None,
    fields: Sequence[str],
    actor: str,
    reason: str | None,
    identity: Path | None,
    as_json: bool,
) -> None:
    """Remove the payloads of EVENTS (like 7 10-19), or fields of them, for good. The trail still verifies."""
    from witness.trail.redact import redact

    if not events and older_than is None:
        raise click.UsageError("name the events, or give --older-than")
    removed = redact(open_folder(path, identity), _runs(events), older_than, fields, actor, reason, Clock())
    if as_json:
        say_json({"redacted": len(removed), "events": removed.spans})
    elif removed.spans:
        what = f"{', '.join(fields)} of " if fields else ""
        say(f"Redacted {what}event{'s' * (len(removed) > 1)} {removed}. A redaction event records that.")
    else:
        say(f"No {'such field' if fields else 'payload'} was left to remove there.")


@command.command()
@folder_argument
@click.argument("events", nargs=-1, required=True)
@click.option(
    "--field", "only", multiple=True, help="Show only this field, like arguments.amount. Repeatable."
)
@click.option("--hide", metavar="FIELD", multiple=True, help="Show all but this field. Repeatable.")
@click.option(
    "--content",
    "contents",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="Also prove that a digest in these events is that of this prompt or memory. Repeatable.",
)
@identity_option
@reports_broken
def disclose(
    path: Path,
    events: Sequence[str],
    only: Sequence[str],
    hide: Sequence[str],
    contents: Sequence[Path],
    identity: Path | None,
) -> None:
    """Print a JSON file that proves EVENTS (like 7 10-19), in the clear, and opens no other."""
    from witness.trail.choice import FieldChoice
    from witness.trail.disclose import disclose

    document, anchored = disclose(
        open_folder(path, identity), _runs(events), FieldChoice(only, hide), contents
    )
    say_json(document)
    if not anchored:
        warn("no witness has cosigned these events. Run `witness trail anchor` first.")
    if document.get("incomplete"):
        warn(
            "a recording in this trail is incomplete, and the disclosure says so. See `witness trail verify`."
        )


@command.command()
@click.argument("file", type=PATH)
@click.option("--key", metavar="VKEY", help="The trail's vkey.")
@click.option("--witness-key", "vkeys", metavar="VKEY", multiple=True, help="Demand one of these witnesses.")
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

    Exits 0 if it holds and your witnesses cosigned it, and 1 if it is forged. Exits 4 if they did not,
    or if it says that a recording in its trail is incomplete.
    """
    from witness.cli._trail_output import UNPROVEN, show_disclosed
    from witness.trail.disclose import check
    from witness.trail.trust import Trust

    disclosed = check(file, Trust.brought(key, (), policy, vkeys))
    show_disclosed(disclosed, as_json)
    whole = allow_incomplete or not disclosed.incomplete
    return 0 if whole and (disclosed.anchored or allow_unanchored) else UNPROVEN
