"""The `witness trail` commands that add to a trail, or sign it."""

import io
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from witness.cli._options import DURATION, PATH, json_option
from witness.cli._output import say, say_json
from witness.cli._trail_options import (
    Pairs,
    folder_argument,
    identity_option,
    note,
    open_folder,
    read_runs,
    read_witnesses,
    reports_broken,
    warn,
    witness_option,
)
from witness.core.wording import noun_for
from witness.system.clock import Clock


@click.command()
@folder_argument
@click.option("--anchor-every", type=DURATION, help="Also anchor this often, and at the end.")
@click.option("--quiet", "-q", is_flag=True, help="Print no event numbers.")
@click.option("--json", "as_json", is_flag=True, help='Print {"line": N, "seq": N} for each event.')
def record(path: Path, anchor_every: float | None, quiet: bool, as_json: bool) -> None:
    """Record events from standard input, one JSON object a line.

    \b
    {"kind": "tool_call", "actor": "planner", "parents": [], "payload": {"tool": "search"}}

    A parent is an earlier event's number, from 0, or counts back through this input: -1 is the line before.
    Each event's number is printed once it is on disk.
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


@click.command()
@folder_argument
@click.argument(
    "server",
    metavar="-- COMMAND...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    help="The server and its arguments.",
)
@click.option("--actor", default="agent", show_default=True, help="Who makes the calls. It is not encrypted.")
@click.option("--anchor-every", type=DURATION, help="Also anchor this often, and at the end.")
def wrap(path: Path, server: Sequence[str], actor: str, anchor_every: float | None) -> int:
    """Run an MCP server on stdio, and record every tool call.

    Give the client this command in the place of the server's. A call that cannot be recorded is refused.

    Exits as the server does, or 4 if that is 0 and the recording is incomplete.
    """
    from witness.cli._trail_output import UNPROVEN
    from witness.trail import Trail
    from witness.trail.recording import Recording
    from witness.trail.relay import relay

    trail = Trail(path)
    with nullcontext() if anchor_every is None else trail.anchoring(anchor_every):
        recording = Recording(trail, f"mcp {Path(server[0]).name}", actor)  # its arguments may hold a token
        status = relay(server, recording, actor)
    return status or (UNPROVEN if recording.gaps else 0)


@click.command()
@folder_argument
@witness_option("Add this witness to the trail's list, or change its URL. Repeatable.")
@json_option
@reports_broken
def anchor(path: Path, pairs: Pairs, as_json: bool) -> int:
    """Have the witnesses cosign the trail's head.

    It signs the head, sends it to every listed witness, and keeps their cosignatures.

    Exits 0 if all cosigned, 1 if the trail contradicts a head that it signed before, and 3 if a witness did
    not cosign.
    """
    from witness.cli._trail_output import show_anchoring
    from witness.trail import Trail

    return show_anchoring(Trail(path).anchor(*read_witnesses(pairs)), as_json)


@click.command()
@folder_argument
@witness_option("Add this witness to the trail's list, or change its URL. Repeatable.")
@click.option("--actor", default="operator", show_default=True, help="The actor of the closing event.")
@click.option("--reason", help="Why. It is recorded in the clear and for good, so keep it free of secrets.")
@json_option
@reports_broken
def close(path: Path, pairs: Pairs, actor: str, reason: str | None, as_json: bool) -> int:
    """End the trail with a last event, and anchor that.

    Its witnesses then expect no more of it. If one did not cosign, run this again.

    Exits as `witness trail anchor` does.
    """
    from witness.cli._trail_output import show_anchoring
    from witness.trail import Trail

    anchoring = Trail(path).close(*read_witnesses(pairs), actor=actor, reason=reason)
    if not as_json:
        say("The trail is closed.")
    return show_anchoring(anchoring, as_json)


@click.command()
@folder_argument
@click.argument("events", nargs=-1, help="The events to redact: numbers and ranges, like 7 10-19.")
@click.option("--older-than", type=DURATION, help="Also redact every event older than this, like 30d.")
@click.option(
    "--field",
    "fields",
    multiple=True,
    metavar="FIELD",
    help="Remove only this field, like arguments.card. * is every member. Repeatable.",
)
@click.option("--actor", default="operator", show_default=True, help="The actor of the redaction event.")
@click.option("--reason", help="Why. It is recorded in the clear and for good, so keep it free of secrets.")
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
    """Remove payloads, or fields of them, for good.

    The trail still verifies, and a redaction event records what was removed.

    Exits 1 if the trail is broken.
    """
    from witness.trail.redact import redact

    if not (chosen := read_runs(events)).spans and older_than is None:
        raise click.UsageError("name the events, or give --older-than")
    folder = open_folder(path, identity)
    removed, warnings = redact(folder, chosen, older_than, fields, actor, reason, Clock())
    for warning in warnings:
        warn(warning)
    if as_json:
        say_json({"redacted": len(removed), "events": removed.spans})
    elif removed.spans:
        what = f"{'fields' if warnings else ', '.join(fields)} of " if fields else ""
        say(f"Redacted {what}{noun_for(len(removed), 'event')} {removed}. A redaction event records that.")
    elif warnings:
        say("Nothing was removed.")
    else:
        say(f"No {'such field' if fields else 'payload'} was left to remove there.")


@click.command()
@folder_argument
@click.argument(
    "events", nargs=-1, required=True, help="The events to show: numbers and ranges, like 7 10-19."
)
@click.option(
    "--field",
    "only",
    multiple=True,
    metavar="FIELD",
    help="Show only this field, like arguments.amount. Repeatable.",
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
    """Prove chosen events to somebody, and show no others.

    It prints a JSON file that holds those events in the clear, for `witness trail check`.

    Exits 1 if the trail is broken.
    """
    from witness.trail.choice import FieldChoice
    from witness.trail.disclose import disclose

    document, anchored = disclose(
        open_folder(path, identity), read_runs(events), FieldChoice(only, hide), contents
    )
    say_json(document)
    if not anchored:
        warn("no witness has cosigned these events. Run `witness trail anchor` first.")
    if document.get("incomplete"):
        warn(
            "a recording in this trail is incomplete, and the disclosure says so. See `witness trail verify`."
        )


COMMANDS = record, wrap, anchor, close, redact, disclose
