from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH
from witness.cli._output import say, say_table
from witness.core.errors import LocalError
from witness.core.jsontext import Json, indented

if TYPE_CHECKING:
    from witness.sim.demo import Stage

_FIRST, _SHARED, _ONE, _OTHER = 4, 6, 11, 9  # sizes: at the start, before the fork, and of its two branches


@click.command("demo")
@click.option("--keep", is_flag=True, help="Leave it running until Ctrl-C, to look at the status pages.")
@click.option(
    "--dir", "folder", type=PATH, metavar="DIR", help="A new folder for its files. Default: a temporary one."
)
def command(keep: bool, folder: Path | None) -> None:
    """Watch three nodes catch a registry that forks.

    It runs a simulated registry that shows different histories to different nodes, and uses only loopback.
    """
    import asyncio
    import signal
    import tempfile

    import uvloop

    from witness.cli._logging import start_logging
    from witness.sim.demo import staged

    place = (folder or Path(tempfile.mkdtemp(prefix="witness-demo-"))).absolute()
    place.mkdir(parents=True, exist_ok=True)
    if any(place.iterdir()):
        raise LocalError(f"{place} is not empty. Name a new folder.")

    async def main() -> None:
        async with staged(place, _FIRST) as stage:
            await _show_agreement(stage)
            await _show_fork(stage)
            await _show_evidence(stage, place)
            if keep:
                stopped = asyncio.Event()
                for number in (signal.SIGINT, signal.SIGTERM):
                    asyncio.get_running_loop().add_signal_handler(number, stopped.set)
                say()
                say("The nodes are still running; Ctrl-C stops them. Their status pages:", bold=True)
                for name, url in stage.urls.items():
                    say(f"   {name:<6} {url}/")
                await stopped.wait()

    with (place / "nodes.log").open("w") as log:
        start_logging(to=log)
        uvloop.run(main())


def _events(status: Json) -> Json:
    return next((log for log in status["logs"] if log["log"] == "identity_events"), {"tree_size": 0})


def _agree_at(size: int, status: Json) -> bool:
    compared = [(_events(peer)["tree_size"], peer["agreement"]) for peer in status["peers"]]
    return _events(status)["tree_size"] == size and set(compared) == {(size, "agrees")}


async def _show_agreement(stage: "Stage") -> None:
    say("1. An honest registry, and three witnesses that compare notes: alice - bob - carol.", bold=True)
    await stage.until("all have a first head", lambda status: _events(status)["tree_size"] == _FIRST)
    stage.registry.grow(_SHARED - _FIRST)
    say(
        f"   Its log grows from {_FIRST} entries to {_SHARED}. Each witness checks the proof, and countersigns."
    )
    statuses = await stage.until("all agree", lambda status: _agree_at(_SHARED, status))
    rows = [
        (
            name,
            _events(s)["tree_size"],
            _events(s)["root"][:12],
            ", ".join(f"{p['name']} agrees" for p in s["peers"]),
        )
        for name, s in statuses.items()
    ]
    say()
    say_table(("WITNESS", "SIZE", "ROOT", "PEERS"), rows, "   ")


async def _show_fork(stage: "Stage") -> None:
    registry = stage.registry
    registry.fork("other")
    registry.show("other", "carol")
    one, other = registry.grow(_ONE - _SHARED), registry.grow(_OTHER - _SHARED, branch="other")
    say()
    say(f"2. The registry lies: after entry {_SHARED} it keeps two histories, and signs both.", bold=True)
    say()
    say(f"              .-- {one}   shown to alice and bob")
    say(f"   size {_SHARED} ----+")
    say(f"              '-- {other}    shown to carol")
    say()
    say("   Each looks honest by itself. The sizes differ, and the registry gives no proof between them.")
    say()
    say(
        "3. The witnesses exchange heads. One checks a peer's head against its own mirror of the log,",
        bold=True,
    )
    say("   and the evidence spreads. Each stops signing, and its webhook gets the alert:", bold=True)

    def alerts() -> dict[str, Json]:
        return {alert["node"]: alert for alert in stage.alerts if alert["level"] == "diverged"}

    await stage.until("all have alerted", lambda status: status["name"] in alerts())
    say()
    for name, alert in alerts().items():
        say(f"   {name:<6} {alert['title']}", level="diverged")


async def _show_evidence(stage: "Stage", place: Path) -> None:
    import shlex
    import shutil
    import sys

    from witness.evidence.file import open_evidence, summary
    from witness.evidence.pins import Pins

    document, path = (await stage.get("carol", "/v1/evidence"))["evidence"][0], place / "evidence.json"
    path.write_bytes(indented(document))
    installed = Path(sys.executable).with_name("witness")
    program = [str(installed)] if installed.exists() else [sys.executable, "-m", "witness"]
    program = ["witness"] if shutil.which("witness") == program[0] else program
    say()
    say(
        f"4. The evidence is one file of {path.stat().st_size:,} bytes. Nobody has to trust the witnesses.",
        bold=True,
    )
    say(f"   {summary(open_evidence(document, Pins([stage.registry.pin])))}")
    say("   Check it offline, with only the registry's public key:")
    say()
    say(
        "   "
        + shlex.join([*program, "evidence", "verify", str(path), "--key", str(stage.registry.key.public_key)])
    )
