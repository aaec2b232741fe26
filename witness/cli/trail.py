"""`witness trail`: record an agent's run, anchor it at witnesses, and check it."""

import functools
import io
import json
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import DURATION, PATH, Parsed, json_option
from witness.cli._output import say, say_json
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid
from witness.system.clock import Clock

if TYPE_CHECKING:
    from witness.trail.folder import Folder, Witness
    from witness.trail.runs import Runs
    from witness.trail.trust import Answers, Trust

Command = Callable[..., int | None]
Pairs = Sequence[tuple[str, str]]

folder_argument = click.argument("path", metavar="DIR", type=PATH)


def _read_silence(text: str) -> str:
    from witness.trail.folder import read_silence

    return read_silence(text)


def silence_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--max-silence",
        type=Parsed("duration", _read_silence),
        help=f"How long the witness waits for new events before it raises log-silent. Default: {default}.",
    )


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


def witness_option(help: str) -> Callable[[Command], Command]:
    return click.option("--witness", "pairs", nargs=2, multiple=True, metavar="URL VKEY", help=help)


def trust_options(function: Command) -> Command:
    """Hands the command `folder`, `trust` and `answers`."""

    @folder_argument
    @click.option("--online", is_flag=True, help="Ask the witnesses which head they hold.")
    @click.option("--key", metavar="VKEY", help="Your own copy of the trail's vkey.")
    @witness_option("Trust and ask this witness, in place of the folder's list. Repeatable.")
    @click.option("--policy", type=PATH, metavar="FILE", help="Your own key and witnesses, as a tlog-policy.")
    @functools.wraps(function)
    def command(
        path: Path, online: bool, key: str | None, pairs: Pairs, policy: Path | None, **rest: Any
    ) -> Any:
        from witness.trail.trust import Trust
        from witness.trail.verify import ask_witnesses

        folder, trust = _open(path), Trust.brought(key, _witnesses(pairs), policy)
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


def _open(path: Path) -> "Folder":
    from witness.trail.folder import Folder

    return Folder(path)


def _witnesses(pairs: Pairs) -> list["Witness"]:
    from witness.trail.folder import Witness

    try:
        return [Witness(url, vkey) for url, vkey in pairs]
    except Invalid as error:
        raise Invalid(f"--witness takes a URL and then a vkey: {error}") from None


def _runs(words: Sequence[str]) -> "Runs":
    from witness.trail.runs import Runs

    spans = []
    for word in " ".join(words).replace(",", " ").split():
        match = re.fullmatch("([0-9]{1,15})(?:-([0-9]{1,15}))?", word)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise Invalid(f"an event is a number like 7 or a range like 10-19, not {quoted(word)}")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return Runs(spans)


def _note(text: str) -> None:
    click.echo(printable(text, 2000), err=True)


def _show_entry(folder: "Folder", max_silence: str | None, as_json: bool) -> None:
    from witness.trail.folder import MAX_SILENCE

    if not (max_silence := max_silence or folder.settings().max_silence):
        max_silence = MAX_SILENCE
        _note(
            "witness: warning: this trail does not say which max_silence it was made with. Give --max-silence."
        )
    vkey = str(folder.key)
    entry = ["[[log]]", f"vkey = {json.dumps(vkey, ensure_ascii=False)}", f'max_silence = "{max_silence}"']
    if as_json:
        say_json({"origin": folder.key.name, "vkey": vkey, "entry": "\n".join([*entry, ""])})
        return
    for line in ("", *entry):  # the empty line lets it follow a file that lacks its last newline
        say(line)


@click.group()
def command() -> None:
    """Keep a witnessed, tamper-evident trail of an agent's run. Needs no configuration.

    An intact trail proves neither that a decision was right nor that what was recorded is true.
    """


@command.command()
@folder_argument
@click.option(
    "--origin", metavar="NAME", help="A unique name, like example.com/agent-7. Default: a random one."
)
@witness_option("A witness to anchor at. Repeatable; `anchor` can add one later.")
@silence_option("1h")
@json_option
def init(path: Path, origin: str | None, pairs: Pairs, max_silence: str | None, as_json: bool) -> None:
    """Make a trail, and print the [[log]] entry for the witness's operator."""
    from witness.trail.folder import MAX_SILENCE, Folder

    folder = Folder.create(path, origin, _witnesses(pairs), max_silence or MAX_SILENCE)
    _note(f"Made a trail in {path}. The witness's operator adds this entry to witness.toml:")
    _show_entry(folder, None, as_json)


@command.command()
@folder_argument
@silence_option("what the trail was made with")
@json_option
def entry(path: Path, max_silence: str | None, as_json: bool) -> None:
    """Print the [[log]] entry again."""
    _show_entry(_open(path), max_silence, as_json)


@command.command()
@folder_argument
def policy(path: Path) -> None:
    """Print the key and the witnesses as a tlog-policy. Keep it where the agent cannot write."""
    from witness.trail.trust import policy_text

    for line in policy_text(folder := _open(path)).split("\n"):
        say(line)
    if not folder.witnesses():
        _note("witness: warning: this policy lists no witness, so it proves nothing. Anchor the trail first.")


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

    if not isinstance(stream := getattr(sys.stdin, "buffer", None), io.BufferedIOBase):
        raise click.UsageError("standard input is closed; the events come from there")
    intake = Intake(_open(path).journal, Clock(), lambda warning: _note(f"witness: warning: {warning}"))
    form = '{{"line":{0},"seq":{1}}}' if as_json else "{1}"
    with nullcontext() if anchor_every is None else Trail(path).anchoring(anchor_every):
        for batch in intake.record(stream):
            if batch and not quiet:
                click.echo("\n".join(form.format(*numbers) for numbers in batch))
    if not quiet and sys.stderr.isatty():
        _note(f"Events recorded: {len(intake.recorded):,}.")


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

    return show_anchoring(Trail(path).anchor(*_witnesses(pairs)), as_json)


@command.command()
@trust_options
@unanchored_option
@anchored_option
@json_option
def verify(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    allow_unanchored: bool,
    anchored: bool,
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
    return exit_code(report, report.proved or allowed)


@command.command()
@trust_options
@click.option("--full", is_flag=True, help="Show whole payloads.")
@click.option("--events", "words", metavar="LIST", help="Show only these, like 7,10-19. All are checked.")
@unanchored_option
@json_option
def replay(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    full: bool,
    words: str | None,
    allow_unanchored: bool,
    as_json: bool,
) -> int:
    """Show the timeline with its branches, up to the first broken event. It executes nothing.

    Exits as `verify` does.
    """
    from itertools import islice

    from witness.cli._trail_output import exit_code, show_timeline, show_timeline_json
    from witness.trail.event import read_line
    from witness.trail.redact import require_events
    from witness.trail.runs import Runs
    from witness.trail.timeline import Graph
    from witness.trail.verify import examined

    graph, asked = Graph(), _runs([words or ""])
    with examined(folder, trust, answers, None if as_json else graph.learn) as (report, lines):
        sound = report.events if not report.fault or report.fault.event is None else report.fault.event
        if report.intact:
            require_events(asked, report.events)
        chosen = asked if asked.spans else Runs([(0, sound)])
        events = map(read_line, islice(lines.forward() if lines else (), min(sound, chosen.spans[-1][1] + 1)))
        if as_json:
            show_timeline_json(events, report, chosen)
        else:
            show_timeline(events, report, graph, full, chosen)
    return exit_code(report, report.proved or allow_unanchored)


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
@json_option
def memory(
    folder: "Folder",
    trust: "Trust",
    answers: "Answers | None",
    file: Path,
    limit: int,
    allow_unanchored: bool,
    anchored: bool,
    as_json: bool,
) -> int:
    """Say which event wrote the bytes of FILE, and what led to it.

    Exits 0 only if the write is anchored under the key and the witnesses that you bring. Exits 1 if no
    recorded event wrote them, and 4 if the write is not so anchored, if the trail last wrote other bytes to
    that file, or if a redacted write leaves it open.
    """
    from witness.cli._trail_output import exit_code, show_provenance
    from witness.trail.memory import trace

    found = trace(folder, file, trust, answers, limit)
    allowed = allow_unanchored and (not anchored or found.rests_on <= found.report.anchored)
    return show_provenance(found, file, as_json) or exit_code(found.report, found.proved or allowed)


@command.command()
@folder_argument
@click.argument("events", nargs=-1)
@click.option("--older-than", type=DURATION, help="Also every event older than this, like 30d.")
@click.option("--actor", default="operator", show_default=True, help="Who redacts.")
@click.option("--reason", help="Recorded for good, so keep it free of secrets.")
@json_option
@reports_broken
def redact(
    path: Path, events: Sequence[str], older_than: float | None, actor: str, reason: str | None, as_json: bool
) -> None:
    """Remove the payloads of EVENTS (like 7 10-19) for good. The trail still verifies."""
    from witness.trail.redact import redact

    if not events and older_than is None:
        raise click.UsageError("name the events, or give --older-than")
    removed = redact(_open(path), _runs(events), older_than, actor, reason, Clock())
    if as_json:
        say_json({"redacted": len(removed), "events": removed.spans})
    elif removed.spans:
        say(f"Redacted event{'s' * (len(removed) > 1)} {removed}. A redaction event records that.")
    else:
        say("No payload was left to remove there.")


@command.command()
@folder_argument
@click.argument("events", nargs=-1, required=True)
@reports_broken
def disclose(path: Path, events: Sequence[str]) -> None:
    """Print a JSON file that proves EVENTS (like 7 10-19) and shows no other."""
    from witness.trail.disclose import disclose

    document, anchored = disclose(_open(path), _runs(events))
    say_json(document)
    if not anchored:
        _note("witness: warning: no witness has cosigned these events. Run `witness trail anchor` first.")


@command.command()
@click.argument("file", type=PATH)
@click.option("--key", metavar="VKEY", help="The trail's vkey.")
@click.option("--witness-key", "vkeys", metavar="VKEY", multiple=True, help="Demand one of these witnesses.")
@click.option("--policy", type=PATH, metavar="FILE", help="The key and the witnesses, as a tlog-policy.")
@unanchored_option
@json_option
@reports_broken
def check(
    file: Path,
    key: str | None,
    vkeys: Sequence[str],
    policy: Path | None,
    allow_unanchored: bool,
    as_json: bool,
) -> int:
    """Check a disclosure, offline, and show its events.

    Exits 0 if it holds and your witnesses cosigned it, 4 if they did not, and 1 if it is forged.
    """
    from witness.cli._trail_output import UNPROVEN, show_disclosed
    from witness.trail.disclose import check
    from witness.trail.trust import Trust

    disclosed = check(file, Trust.brought(key, (), policy, vkeys))
    show_disclosed(disclosed, as_json)
    return 0 if disclosed.anchored or allow_unanchored else UNPROVEN
