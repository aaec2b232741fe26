"""What `store adopt` and `restore` share: asking every outside record, and then taking the operator's word."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from witness.admin import adopt
from witness.cli._output import say, say_json, say_table
from witness.cli._report import seqs
from witness.core.findings import Level
from witness.core.jsontext import Json
from witness.report.status import snapshot
from witness.runtime.context import Context

_RISK = "If one of those, or anybody else, holds a newer signature, this key can sign two histories of a log."


async def ask_and_adopt(ctx: Context, folders: Sequence[Path], *, dry_run: bool, as_json: bool) -> Json:
    asked = await adopt.ask_outside(ctx, folders)
    stopped = await adopt.is_stopped(ctx)
    missed = [{"record": each.record, "cause": each.trouble} for each in asked if each.trouble]
    if not as_json:
        for each in asked:
            if each.trouble:
                say(f"Could not ask {each.record}: {each.trouble}", level="outage")
            else:
                say(f"Asked {each.record}")
        if stopped and not asked:
            say("There is no publisher and no peer to ask.", level="outage")
    adopts = stopped and not dry_run
    if adopts and not as_json and (missed or not asked):
        say(_RISK if missed else _RISK.replace("one of those, or anybody else,", "anybody"))
        if sys.stdin.isatty():
            click.confirm("Adopt the store all the same?", abort=True)
    if adopts:
        await adopt.adopt(ctx, asked)
    status = await ctx.store.read(lambda tx: snapshot(ctx.config, tx))
    return {
        "adopted": adopts,
        "asked": [each.record for each in asked if not each.trouble],
        "not_asked": missed,
        **{name: status[name] for name in ("signing", "registries", "log_count", "logs")},
    }


def report(outcome: Json, as_json: bool) -> int:
    """The exit code."""
    if as_json:
        say_json(outcome)
    else:
        _say(outcome)
    return Level.OUTAGE.exit_code if outcome["adopted"] and outcome["signing"]["why"] else 0


def _say(outcome: Json) -> None:
    if outcome["logs"]:
        say("Each log's next head must extend:")
        rows = [
            ("/".join(filter(None, (g["registry"], g["log"]))), g["tree_size"], g["root"][:12])
            for g in outcome["logs"]
        ]
        say_table(("LOG", "SIZE", "ROOT"), rows, "  ")
    if (more := outcome["log_count"] - len(outcome["logs"])) > 0:
        say(f"  and {more:,} more")
    for registry in outcome["registries"]:
        if registry["lost_lines"]:
            say(
                f"Lines of {registry['origin']} are lost, and a signed note says so: {seqs(registry['lost_lines'])}"
            )
    if outcome["adopted"] and (why := outcome["signing"]["why"]):
        return say(f"Adopted the store, but the node has stopped again. {why}.", level="outage", bold=True)
    if outcome["adopted"]:
        return say("Adopted the store. The node signs again from its next poll.", bold=True)
    if outcome["signing"]["why"]:
        return say("The node stays stopped. Without --dry-run, this adopts the store.", bold=True)
    return say("The node is not stopped, so there is nothing to adopt.", bold=True)
