from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from witness.cli._options import config_path, json_option, load_config
from witness.cli._output import say, say_json

if TYPE_CHECKING:
    from witness.admin.doctor.results import Result

_LEVELS = {"ok": "ok", "warning": "outage", "unreached": "outage", "fault": "diverged"}  # for their colours


@click.command("doctor")
@json_option
def command(as_json: bool) -> int:
    """Check the set-up, and say how to mend what is wrong.

    It checks permissions, the key, the clock, the store, the pins, peers, publishers and alert channels. It
    is safe while the node runs, and publishes and sends nothing.

    Exits 2 for a fault in the set-up, 3 if only others did not answer, and otherwise 0.
    """
    import asyncio

    from witness.admin.doctor import examine
    from witness.admin.doctor.results import Verdict
    from witness.system.client import Client
    from witness.system.clock import Clock

    config = load_config()

    async def run() -> "list[Result]":
        async with Client(config.node.timeout, contact=config.node.contact) as http:
            return await examine(config, config_path(), http, Clock())

    results = asyncio.run(run())
    verdicts = {result.verdict for result in results}
    code = 2 if Verdict.FAULT in verdicts else 3 if Verdict.UNREACHED in verdicts else 0
    if as_json:
        say_json({"ok": code == 0, "checks": [asdict(result) for result in results]})
        return code
    for result in results:
        say(f"{result.verdict:<10}{result.area:<13}{result.detail}", level=_LEVELS[result.verdict])
        if result.remedy:
            say(f"{'':<23}{result.remedy}")
    return code
