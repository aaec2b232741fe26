"""`witness trail capture`, and what `witness trail replay` does with --environment, --restore and --html."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import PATH, Parsed, json_option
from witness.cli._output import say, say_json
from witness.cli._trail_options import Command, folder_argument
from witness.core.encoding import quoted
from witness.core.errors import Invalid, LocalError
from witness.core.wording import counted

if TYPE_CHECKING:
    from witness.trail.environment.comparing import Finding
    from witness.trail.event import Event
    from witness.trail.folder import Folder
    from witness.trail.report import Report
    from witness.trail.runs import Runs
    from witness.trail.timeline import Graph

Timeline = Callable[[], Iterable["Event"]]  # the sound events, from the first, anew at each call


def _read_version(text: str) -> tuple[str, str]:
    name, _, version = text.partition("=")
    if not name or not version:
        raise Invalid(f"a version is NAME=VALUE, not {quoted(text)}")
    return name, version


def _place_options(function: Command) -> Command:
    for option in (
        click.option(
            "--version",
            "versions",
            type=Parsed("version", _read_version),
            multiple=True,
            metavar="NAME=VALUE",
            help="The present version of something else, like node=22. Repeatable.",
        ),
        click.option(
            "--python",
            metavar="PROGRAM",
            help="The agent's interpreter. Default: the one that runs this program.",
        ),
        click.option(
            "--root",
            type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
            metavar="DIR",
            help="The agent's working folder. Default: the current folder.",
        ),
    ):
        function = option(function)
    return function


@click.command()
@folder_argument
@click.argument(
    "files", metavar="[FILE]...", nargs=-1, help="Files and folders whose content is recorded, under --root."
)
@_place_options
@click.option(
    "--allow-secret",
    multiple=True,
    metavar="FILE",
    help="Record this file even if it seems to hold a secret. Repeatable.",
)
@click.option(
    "--actor", default="recorder", show_default=True, help="The actor of the events that are recorded."
)
@json_option
def capture(
    path: Path,
    files: Sequence[str],
    root: Path | None,
    python: str | None,
    versions: Sequence[tuple[str, str]],
    allow_secret: Sequence[str],
    actor: str,
    as_json: bool,
) -> None:
    """Record the agent's environment: versions, git and files.

    `witness trail replay --environment` later says what has changed. A file that seems to hold a secret is
    refused, or left out of its folder.
    """
    from witness.trail.environment import capture

    done = capture(
        path,
        files,
        root=root or ".",
        versions=dict(versions),
        python=python,
        allow_secrets=allow_secret,
        actor=actor,
    )
    if as_json:
        say_json(asdict(done))
        return
    say(f"Recorded the environment as event {done.event}, with {counted(len(done.files), 'file')}.")
    for name, why in done.left_out.items():
        say(f"Left out {name}: {why}.", level="outage")


@dataclass(frozen=True, slots=True)
class View:
    """What `replay` is to give in place of the timeline."""

    environment: bool
    at: int | None
    root: Path | None
    python: str | None
    versions: Sequence[tuple[str, str]]
    restore: Path | None
    html: Path | None
    no_payloads: bool


def view_options(function: Command) -> Command:
    """Hands the command `view`."""

    @click.option(
        "--environment",
        is_flag=True,
        help="In the place of the timeline, say what differs now from what `capture` recorded. --at, "
        "--root, --python, --version and --restore go with it.",
    )
    @click.option(
        "--at",
        type=click.IntRange(0),
        metavar="EVENT",
        help="Take the last environment up to this event. Default: the last of all.",
    )
    @_place_options
    @click.option(
        "--restore", type=PATH, metavar="DIR", help="Write the captured files into this new or empty folder."
    )
    @click.option(
        "--html",
        type=PATH,
        metavar="FILE",
        help="Write the timeline to this new file, as one page of up to 10,000 events. It holds the "
        "payloads in plain text.",
    )
    @click.option("--no-payloads", is_flag=True, help="With --html: keep the payloads out of the page.")
    @wraps(function)
    def command(*arguments: Any, **options: Any) -> int | None:
        view = View(**{name: options.pop(name) for name in View.__slots__})
        if not view.environment and (
            view.at is not None or view.root or view.python or view.versions or view.restore
        ):
            raise click.UsageError("--at, --root, --python, --version and --restore go with --environment")
        if view.environment and (view.html or options["words"] or options["full"]):
            raise click.UsageError("--environment goes with none of --html, --events and --full")
        if view.no_payloads and not view.html:
            raise click.UsageError("--no-payloads goes with --html")
        return function(*arguments, view=view, **options)

    return command


def write_page(
    view: View,
    timeline: Timeline,
    graph: "Graph",
    chosen: "Runs",
    report: "Report",
    full: bool,
    as_json: bool,
) -> None:
    from witness.cli._trail_output import headline, show_report
    from witness.system.clock import Clock, iso
    from witness.system.files import write_atomic
    from witness.trail.page import render

    assert view.html
    made, payloads = iso(Clock().now()), not view.no_payloads
    page = render(timeline(), graph, chosen, report, headline(report), made, payloads=payloads, full=full)
    try:
        write_atomic(view.html, page.encode(), mode=0o600, overwrite=False)
    except FileExistsError:
        raise LocalError(f"{view.html} exists, and is never overwritten") from None
    if as_json:
        say_json({"report": report.json(), "page": str(view.html)})
    else:
        say(
            f"Wrote {view.html}"
            + (". It holds in plain text the payloads that you can read." if payloads else ".")
        )
        show_report(report)


def show_environment(
    view: View, folder: "Folder", timeline: Timeline, report: "Report", as_json: bool
) -> bool:
    """Whether all that was recorded is the same now or, with --restore, whether every file was restored."""
    from witness.cli._trail_output import show_report
    from witness.trail.environment.comparing import compare
    from witness.trail.environment.files import restore
    from witness.trail.environment.recorded import read
    from witness.trail.environment.software import software

    if not (recorded := read(timeline, view.at) if report.intact else None):
        if as_json:
            say_json({"report": report.json(), "event": None, "same": False})
            return False
        absent = "no environment is recorded there. `witness trail capture` records one"
        say(f"Not compared: {absent if report.intact else 'the trail is broken'}.", level="outage", bold=True)
        show_report(report)
        return False
    now, cipher = software(view.python), folder.cipher(required=bool(recorded.manifest.tree))
    findings = compare(recorded, view.root or Path.cwd(), now, dict(view.versions), cipher)
    same = {finding.state for finding in findings} == {"same"}
    missing = [*recorded.lost, *recorded.manifest.left_out]
    if view.restore:
        restore(recorded.files, view.restore)
    if as_json:
        restored = {"restored": list(recorded.files), "not_restored": missing} if view.restore else {}
        compared = {"event": recorded.event.seq, "same": same, "findings": list(map(asdict, findings))}
        say_json({"report": report.json()} | compared | restored)
    else:
        _say_findings(recorded.event, findings, proved=recorded.event.seq < report.covered)
        if not recorded.manifest.tree:
            say("No git working tree was recorded.")
        if recorded.others:
            say(f"Other environments in this trail: {recorded.others:,}. --at picks one.")
        if view.restore:
            say(
                f"Restored {counted(len(recorded.files), 'file')} into {view.restore}. Nothing was run.",
                bold=True,
            )
            for name in missing:
                say(f"Not restored: {name}", level="outage")
        say()
        show_report(report)
    return bool(recorded.files) and not missing if view.restore else same


def _say_findings(event: "Event", findings: Sequence["Finding"], proved: bool) -> None:
    counts = Counter(finding.state for finding in findings)
    same = set(counts) == {"same"}
    word = "Same" if same else "Differs" if counts["differs"] else "Not all checked"
    say(
        f"{word}: against event {event.seq} of {event.time}, {counts['differs']:,} different, "
        f"{counts['not-checked']:,} not checked, {counts['same']:,} the same.",
        level="ok" if same and proved else "outage",
        bold=True,
    )
    for finding in sorted(findings, key=lambda finding: finding.state):
        if finding.state != "same":
            say(
                f"  {finding.state.replace('-', ' '):<11}  {finding.part:<8}  {finding.name}: {finding.detail}"
            )
