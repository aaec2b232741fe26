"""What the `witness trail` commands print, and how they exit."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli import OUTAGE
from witness.cli._output import say, say_json
from witness.core.encoding import printable
from witness.core.wording import counted
from witness.trail.chain import Fault
from witness.trail.event import Event
from witness.trail.memory import Provenance
from witness.trail.report import CAVEAT, Anchoring, Report
from witness.trail.runs import Runs, events
from witness.trail.timeline import Graph, describe

if TYPE_CHECKING:
    from witness.trail.disclose import Disclosed

BROKEN, UNPROVEN = 1, 4
_LEVELS = {"agrees": "ok", "disagrees": "diverged", "not-compared": "outage"}


def exit_code(report: Report, enough: bool) -> int:
    """`enough` is whether the events that matter are anchored as well as the caller demands."""
    return BROKEN if report.fault else OUTAGE if report.unanswered else 0 if enough else UNPROVEN


def show_refusal(fault: Fault, as_json: bool) -> int:
    if as_json:
        say_json({"intact": False, "fault": asdict(fault)})
    else:
        click.echo(f"witness: broken: {printable(fault, 2000)}", err=True)
    return BROKEN


def headline(report: Report) -> tuple[str, str]:
    """The text and its level."""
    count = counted(report.events, "event")
    if report.fault:
        return f"Broken: {report.fault}.", "diverged"
    if report.unanswered:
        who = "a witness was not compared" if report.witnesses else "there is no witness to ask"
        return f"Not confirmed: no fault was found in {count}, but {who}.", "outage"
    count += f", {report.anchored:,} anchored"
    if report.proved:
        return f"Intact: {count}.", "ok"
    if report.incomplete and report.covered == report.events:
        return f"Incomplete: {count} and unchanged, but they may not be all that happened.", "outage"
    if report.covered:
        return f"Partly proved: {count}. The folder's holder could have forged the rest.", "outage"
    if report.anchored:
        why = "under keys from the folder, whose holder could have forged it all. Bring your own --policy"
        return f"Not proved: {count} {why}.", "outage"
    return (
        f"Not proved: {count}. No fault was found, but the folder's holder could have forged it all.",
        "outage",
    )


def show_report(report: Report) -> None:
    text, level = headline(report)
    say(text, level=level, bold=True)
    say(f"  key      {report.vkey} ({_whose(report.own_key)})")
    for witness in report.witnesses if report.intact or report.online else ():
        line = f"{witness.name} ({_whose(report.own_witnesses)}): {witness.state}: {witness.detail}"
        say(f"  witness  {line}", level=_LEVELS.get(witness.state))
    if report.closed_by is not None and report.intact:
        say(f"  closed   by event {report.closed_by}")
    if report.torn_bytes and report.intact:
        torn = counted(report.torn_bytes, "byte")
        say(f"  It ends with half a line, of {torn}, as a crash leaves. That is ignored.")
    if report.intact:
        if not report.witnesses:
            say("  witness  none is listed", level="outage")
        for finding in report.incomplete:
            say(f"Incomplete: {finding}", level="outage", bold=True)
        if gaps := report.not_checked:
            say("Not checked:", bold=True)
        for gap in gaps:
            say(f"  - {gap}")
        say(CAVEAT)


def _whose(own: bool) -> str:
    return "yours" if own else "from the folder"


def show_anchoring(anchoring: Anchoring, as_json: bool) -> int:
    if as_json:
        failed = [{"name": name, "cause": cause} for name, cause in anchoring.failed]
        say_json(asdict(anchoring) | {"failed": failed})
    else:
        if anchoring.cosigned:
            what = events(0, anchoring.size - 1) if anchoring.size else "the empty trail"
            say(f"Anchored {what} at {', '.join(anchoring.cosigned)}.", level="ok")
        for name, cause in anchoring.failed:
            say(f"Not anchored at {name}: {cause}", level="outage")
    return OUTAGE if anchoring.failed else 0


def _say_event(event: Event, full: bool = False, graph: str = "", width: int = 5) -> None:
    after = f"  ← {', '.join(map(str, event.parents))}" if event.parents else ""
    line = f"{event.seq:>{width}}  {event.time}  {graph}{describe(event, None if full else 100)}{after}"
    click.echo(printable(line, len(line)))  # not `say`, which would cut a whole payload short


def show_timeline(timeline: Iterable[Event], report: Report, graph: Graph, full: bool, chosen: Runs) -> None:
    width, last = len(str(max(report.events - 1, 0))), -1
    for event in timeline:
        lanes = graph.draw(event)  # those that are not shown hold lanes too
        if event.seq not in chosen:
            continue
        if last < report.anchored <= event.seq:
            say("-- not anchored from here on --", level="outage")
        elif last < report.covered <= event.seq and report.intact:
            say("-- anchored only under keys from the folder --", level="outage")
        _say_event(event, full, f"{lanes:<5}  ", width)
        last = event.seq
    say()
    show_report(report)


def show_timeline_json(timeline: Iterable[Event], report: Report, chosen: Runs) -> None:
    """One document, written as it is read."""
    click.echo(f'{{"report": {json.dumps(report.json())},\n"events": [')
    for place, event in enumerate(event for event in timeline if event.seq in chosen):
        click.echo("," * (place > 0) + json.dumps(event.json()))
    click.echo("]}")


def show_provenance(found: Provenance, file: Path, as_json: bool) -> int:
    if as_json:
        one = {name: (event := getattr(found, name)) and event.json() for name in ("write", "latest")}
        causes = {"sources": found.sources, "steps": found.steps}
        many = {name: [event.json() for event in each.nearest[::-1]] for name, each in causes.items()}
        left_out = {name: each.left_out for name, each in causes.items()}
        facts = {name: getattr(found, name) for name in ("verdict", "proved", "sha256", "unreadable")}
        say_json(facts | one | many | {"left_out": left_out, "report": found.report.json()})
    else:
        _say_provenance(found, file)
        show_report(found.report)
    return {"written": 0, "superseded": UNPROVEN, "unknown": UNPROVEN}.get(found.verdict, BROKEN)


def _say_provenance(found: Provenance, file: Path) -> None:
    if found.verdict == "broken":
        say(f"A broken trail cannot say who wrote {file}.")
        return
    unknown = found.verdict == "unknown"
    if unknown:
        text = f"Not known: the last write of {file} may be one that was redacted, or names no digest."
        say(text, level="suspect", bold=True)
    if found.write:
        text = f"{found.write.seq} wrote the bytes of {file}"
        if found.rests_on <= found.report.covered:
            say(f"Event {text} (anchored):", level="ok" if found.proved else "suspect", bold=True)
        else:
            cosigned = found.rests_on <= found.report.anchored
            state = "anchored only under keys from the folder" if cosigned else "not anchored yet"
            say(f"Not proved: the folder says that event {text} ({state}):", level="outage", bold=True)
        _say_event(found.write)
    elif not unknown:
        nobody = f"No recorded event wrote the bytes of {file} (sha256 {found.sha256})."
        say(nobody, level="diverged", bold=True)
    if found.latest:
        if not unknown:
            say("The file was changed, rolled back or swapped.")
        say("Its last write that can be read has other bytes:")
        _say_event(found.latest)
    if found.unreadable:
        say(f"Writes that are redacted or name no digest were not compared: {found.unreadable:,}.")
    if found.write and not found.sources.nearest:
        say("Its parents lead to no input, tool result or memory read.")
    for title, causes in (
        ("Inputs, tool results and memory that led to it:", found.sources),
        ("By way of:", found.steps),
    ):
        if causes.nearest:
            say(title, bold=True)
        if causes.left_out:
            say(f"    … {causes.left_out:,} earlier, which a larger --limit shows")
        for event in reversed(causes.nearest):
            _say_event(event)
    say()


def show_disclosed(disclosed: "Disclosed", as_json: bool) -> None:
    if as_json:
        say_json(
            {
                "intact": True,
                "proved": disclosed.proved,
                "incomplete": disclosed.incomplete,
                "origin": disclosed.origin,
                "size": disclosed.size,
                "anchored": disclosed.anchored,
                "cosigned": [{"name": name, "time": time} for name, time in disclosed.cosigned],
                "events": [event.json() for event in disclosed.events],
                "digests": disclosed.digests,
                "caveat": CAVEAT,
            }
        )
        return
    count = f"{len(disclosed.events):,} of the first {counted(disclosed.size, 'event')}"
    if disclosed.proved:
        say(f"Proved: {count} of {disclosed.origin}.", level="ok", bold=True)
    elif disclosed.anchored:
        say(f"Incomplete: {count} of {disclosed.origin}, anchored and unchanged.", level="outage", bold=True)
    else:
        say(f"Not proved: {count} of {disclosed.origin}, on its holder's word.", level="outage", bold=True)
    for event in disclosed.events:
        _say_event(event, full=True)
    for keyed, digest in disclosed.digests.items():
        say(f"{keyed} stands for the SHA-256 {digest}.")
    for name, time in disclosed.cosigned:
        say(f"Cosigned by {name} at {time}.")
    if disclosed.incomplete:
        say("A recording in this trail has a gap or no end, so the trail may lack events.", level="outage")
    if not disclosed.anchored:
        say(
            "Not anchored: no quorum of your witnesses (--witness-key, --policy) cosigned this head, "
            "so the trail's holder could have made it at any time.",
            level="outage",
        )
    say(f"It says nothing of the events and fields left out. {CAVEAT}")
