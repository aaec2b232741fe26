"""What `verify`, `fetch` and `seal` share: the options that pin witnesses, and printing a report."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from witness.cli._options import KEY, ORIGIN, PATH, Parsed
from witness.cli._output import say, say_json

if TYPE_CHECKING:
    from witness.verify.policy import PolicyFile
    from witness.verify.report import Check, Report

_LEVELS = {"PASS": "ok", "FAIL": "diverged", "UNUSABLE": "outage"}
_MEANINGS = {
    "witnessed": "The proofs hold, and a quorum of the pinned witnesses countersigned the head.",
    "consistent-unwitnessed": "The proofs hold under the pinned key, but no pinned witness vouches for the "
    "head: this rests on the log's own word.",
    "unanchored": "The files agree with themselves, and nothing more: anybody could have made them. "
    "Pass --registry-key, with a key that you did not take from these files.",
    "witness-unusable": "The witnesses that you asked for do not cover the head. The record may be sound.",
    "input-unusable": "A file could not be checked. That says nothing about the log.",
    "diverged": "A check failed. Keep every input file.",
}


def _handle(text: str) -> str:
    from witness.f916.citizens import read_handle

    return read_handle(text.strip().removeprefix("@"))


def _witness_keys(text: str) -> object:
    from witness.verify.trust import read_witness_keys

    return read_witness_keys(text)


HANDLE = Parsed("handle", _handle)

registry_key_option = click.option(
    "--registry-key", type=KEY, help="The registry's public key, from a source that you trust."
)
origin_option = click.option(
    "--origin", type=ORIGIN, help="The registry's own origin, if --registry is a proxy."
)


def quorum_options(command: Callable[..., Any]) -> Callable[..., Any]:
    quorum = click.option(
        "--quorum", type=int, metavar="K", help="How many of the pinned witnesses must sign. Default: all."
    )
    keys = click.option(
        "--witness-key",
        "witness_keys",
        type=Parsed("key", _witness_keys),
        multiple=True,
        help="Pin a witness by its public key. OLD,NEW is one witness that rotated its key. Repeatable.",
    )
    return keys(quorum(command))


witness_sources_option = click.option(
    "--witness",
    "witnesses",
    multiple=True,
    metavar="FILE|DIR|URL",
    help="A witness's day files or feed, or its node's URL. In a URL, {date} is today and yesterday. "
    "Repeatable.",
)

require_option = click.option(
    "--require",
    type=click.Choice(["witnessed", "consistent-unwitnessed", "unanchored"]),
    default="consistent-unwitnessed",
    show_default=True,
    help="Exit 0 only for this verdict or a stronger one. A policy file that names witnesses makes the "
    "default `witnessed`.",
)


def policy_option(help: str, read: Callable[[click.Context, Path], object]) -> Callable[..., Any]:
    """It is read before the other options, so that the file can give their defaults."""

    def callback(ctx: click.Context, _: click.Parameter, path: Path | None) -> object:
        return path and read(ctx, path)

    return click.option("--policy", type=PATH, metavar="FILE", is_eager=True, callback=callback, help=help)


def take_policy(ctx: click.Context, path: Path) -> "PolicyFile":
    from witness.verify.policy import read_policy

    policy = read_policy(path)
    ctx.default_map = policy.terms | ({"require": "witnessed"} if policy.witnesses else {})
    return policy


policy_file_option = policy_option("A policy file: the registry, the witnesses and the quorum.", take_policy)


def pin_text(keys: Iterable[object]) -> str:
    """One witness's keys, as --witness-key takes them."""
    return ",".join(sorted(map(str, keys)))


def say_checks(checks: "Iterable[Check]", show: Callable[[str], str] = str) -> None:
    for mark, text in checks:
        say(f"{mark}  {show(text)}", level=_LEVELS.get(mark))


def say_not_proved(report: "Report") -> None:
    say("This does NOT prove:")
    for limit in dict.fromkeys(report.not_proved):
        say(f"  - {limit}")


def say_report(report: "Report", require: str, as_json: bool) -> int:
    """Print it, and give the exit code."""
    from witness.verify.report import Verdict

    verdict = report.verdict
    code = verdict.exit_code(Verdict(require))
    if code != verdict.exit_code(Verdict.UNANCHORED):
        report.note(f"the verdict is weaker than the required {require} (see --require)")
    if as_json:
        say_json(report.json())
        return code
    say_checks(report.checks)
    say()
    if len(report.logs) > 1:
        for log, each in report.logs.items():
            say(f"{log}: {each}")
    say(f"VERDICT: {verdict}", bold=True)
    say(_MEANINGS[verdict])
    say()
    say_not_proved(report)
    return code
