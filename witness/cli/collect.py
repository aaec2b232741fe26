"""`witness collect`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import DURATION, PATH, URL, Parsed, json_option
from witness.cli._output import say, say_json, say_table
from witness.cli._verdicts import (
    origin_option,
    pin_text,
    policy_option,
    quorum_options,
    registry_key_option,
    take_policy,
    witness_sources_option,
)
from witness.core.ed25519 import PublicKey
from witness.core.wording import counted

if TYPE_CHECKING:
    from witness.collect import Collector, Status
    from witness.config.values import Listen
    from witness.verify.policy import PolicyFile

_LEVELS = {"witnessed": "ok", "diverged": "diverged"}


def _either_policy(ctx: click.Context, path: Path) -> "PolicyFile | Path":
    from witness.verify.policy import is_tlog_policy

    return path if is_tlog_policy(path) else take_policy(ctx, path)


def _listen(text: str) -> object:
    from witness.config.values import Listen

    return Listen.read(text)


@click.command()
@policy_option("A policy file, or a C2SP tlog-policy.", _either_policy)
@click.option("--registry", type=URL, help="The registry's URL.")
@registry_key_option
@origin_option
@witness_sources_option
@quorum_options
@click.option(
    "--log",
    "logs",
    multiple=True,
    metavar="NAME",
    help="Only this log; another's refusals and forks still count. With a tlog-policy: the log's "
    "origin. Repeatable. Default: all that the registry lists or a witness has signed.",
)
@click.option(
    "--lead", metavar="NAME|KEY", help="The one witness whose lines verify.mjs sees. Default: the first."
)
@click.option(
    "--tiles",
    metavar="URL|DIR",
    help="Where a C2SP log's checkpoint and tiles are. Default: the URL in the tlog-policy.",
)
@click.option(
    "--out",
    type=PATH,
    metavar="FILE",
    help="The file to write. It is replaced atomically, and only when it changes. Default: "
    "quorum.jsonl, or cosigned-checkpoint for a C2SP log.",
)
@click.option(
    "--state",
    type=PATH,
    metavar="FILE",
    help="Where it keeps its place in each source, and alerts not yet sent. One collector at a time "
    "can use it. Default: beside the file, like .quorum.jsonl.state.",
)
@click.option("--once", is_flag=True, help="Do one round and exit, as for cron.")
@click.option(
    "--listen",
    type=Parsed("host:port", _listen),
    help="Serve the file and /v1/status there, in plain HTTP. Not with --once.",
)
@click.option(
    "--interval",
    type=DURATION,
    default="30s",
    show_default=True,
    help="The time between polls of the registry and of files. A node's lines come at once.",
)
@click.option(
    "--patience",
    type=DURATION,
    default="15m",
    show_default=True,
    help="How long a witness may lag or be unreadable. Make it longer than your slowest witness's schedule.",
)
@click.option(
    "--alert",
    "alerts",
    multiple=True,
    metavar="URL",
    envvar="WITNESS_COLLECT_ALERT",
    show_envvar=True,
    help="Send alerts to this webhook or Apprise URL. Put one that holds a secret in the variable. "
    "Repeatable.",
)
@click.option(
    "--alert-config", type=PATH, metavar="FILE", help="A file of [[alert]] entries, as in witness.toml."
)
@json_option
def command(
    policy: "PolicyFile | Path | None",
    registry: str | None,
    registry_key: PublicKey | None,
    origin: str | None,
    witnesses: tuple[str, ...],
    witness_keys: tuple[frozenset[PublicKey], ...],
    quorum: int | None,
    logs: tuple[str, ...],
    lead: str | None,
    tiles: str | None,
    out: Path | None,
    state: Path | None,
    once: bool,
    listen: "Listen | None",
    interval: float,
    patience: float,
    alerts: tuple[str, ...],
    alert_config: Path | None,
    as_json: bool,
) -> int:
    """Gather a quorum of a log's witnesses into one small file.

    It follows the witnesses, checks every line, and keeps the newest head that their quorum covers. It
    needs no key and no configuration, and runs until SIGTERM unless you give --once.

    Exits 0 for witnessed, 1 for diverged, 3 for no quorum and 5 for only first observations, with --once.
    """
    import asyncio

    from witness.cli._logging import start_logging
    from witness.collect import Collector, Registry, Tlog
    from witness.verify.report import Verdict

    terms: Registry | Tlog
    if once and listen:
        raise click.UsageError("--once ends at once, so it cannot serve: leave out --listen.")
    if isinstance(policy, Path):
        if registry or registry_key or origin or witnesses or witness_keys or quorum or lead or len(logs) > 1:
            raise click.UsageError(
                "A tlog-policy holds the keys, the witnesses and the quorum, for one --log."
            )
        terms = Tlog(policy_file=policy, tiles=tiles, origin=logs[0] if logs else None)
    elif tiles:
        raise click.UsageError("--tiles is for a C2SP log: give its tlog-policy as --policy.")
    elif not (registry and registry_key):
        raise click.UsageError("Give --registry and --registry-key, or a --policy that has both.")
    else:
        terms = Registry(
            registry=registry,
            registry_key=str(registry_key),
            origin=origin,
            witnesses=witnesses,
            witness_keys=list(map(pin_text, witness_keys)),
            quorum=quorum,
            logs=logs,
            lead=lead,
            named=policy.witnesses if policy else (),
        )
    collector = Collector(
        terms,
        out or Path("cosigned-checkpoint" if isinstance(terms, Tlog) else "quorum.jsonl"),
        state=state,
        interval=interval,
        patience=patience,
        alerts=alerts,
        alert_config=alert_config,
    )
    start_logging()

    async def one_round() -> "Status":
        async with collector:
            return await collector.once()

    if not once:
        asyncio.run(_run(collector, listen, as_json))
        return 0
    status = asyncio.run(one_round())
    if as_json:
        say_json(status.json())
    else:
        _say_status(status)
    return status.verdict.exit_code(Verdict.WITNESSED)


async def _run(collector: "Collector", listen: "Listen | None", as_json: bool) -> None:
    import asyncio
    import gc
    import signal
    from contextlib import AsyncExitStack, suppress

    import structlog

    from witness.collect.serving import serving
    from witness.core.jsontext import dumps

    last: object = None

    def show(status: "Status") -> None:
        """Only what is news: a lag grows by itself."""
        nonlocal last
        logs = [(log.verdict, log.size, [(w.state, w.size) for w in log.witnesses]) for log in status.logs]
        if last == (last := (logs, status.problems)):
            return
        with suppress(OSError):  # a closed pipe must not stop the work
            if as_json:
                click.echo(dumps(status.json()))
            else:
                say(status.at)
                _say_status(status)
                say()

    gc.set_threshold(2000)  # a daemon's garbage must not pile up as a short command's may
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(collector)
        if listen:
            url = await stack.enter_async_context(serving(collector, listen))
            structlog.get_logger().info("serving", url=f"{url}/{collector.out.name}")
        running = asyncio.create_task(collector.run(show))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with suppress(asyncio.CancelledError):
            await running


def _say_status(status: "Status") -> None:
    from witness.system.clock import span

    for log in status.logs:
        covered = f"size {log.size} is covered" if log.size is not None else "no head is covered"
        newest = f", and the newest is {log.newest_size}" * (log.newest_size not in (None, log.size))
        say(f"{log.log}: {log.verdict}; {covered}{newest}", level=_LEVELS.get(log.verdict, "outage"))
        if log.detail:
            say(f"  {log.detail}")
        rows = []
        for each in log.witnesses:
            lag = (
                f"{counted(each.lag_leaves, 'leaf', 'leaves')}, {span(int(each.lag_seconds or 0))}"
                if each.lag_leaves
                else "-"
            )
            rows.append(
                [each.name, each.state, "-" if each.size is None else each.size, lag, each.detail or ""]
            )
        say_table(["WITNESS", "STATE", "SIZE", "LAG", ""], rows, "  ")
    for problem in status.problems:
        say(f"PROBLEM  {problem}", level="outage")
    say(f"VERDICT: {status.verdict}", bold=True)
