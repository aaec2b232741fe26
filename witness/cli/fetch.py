"""`witness fetch`"""

import shlex
from pathlib import Path

import click

from witness.cli._options import DURATION, ORIGIN, PATH, URL, json_option
from witness.cli._output import say
from witness.cli._verdicts import (
    HANDLE,
    pin_text,
    quorum_options,
    registry_key_option,
    require_option,
    say_report,
    witness_sources_option,
)
from witness.core.ed25519 import PublicKey


@click.command(epilog="It exits as `witness verify` does on what was saved, or 3 if it got no dossier.")
@click.argument("handle", type=HANDLE)
@click.option("--registry", type=URL, required=True, help="The registry's URL.")
@registry_key_option
@click.option("--origin", type=ORIGIN, help="The registry's own origin, if --registry is a proxy.")
@witness_sources_option
@quorum_options
@click.option("--out", type=PATH, help="The folder to save into. Default: HANDLE.bundle")
@click.option("--wait", type=DURATION, default="0s", help="How long to wait for the witnesses to catch up.")
@require_option
@json_option
def command(
    handle: str,
    registry: str,
    registry_key: PublicKey | None,
    origin: str | None,
    witnesses: tuple[str, ...],
    witness_keys: tuple[frozenset[PublicKey], ...],
    quorum: int | None,
    out: Path | None,
    wait: float,
    require: str,
    as_json: bool,
) -> int:
    """Save a citizen's whole dossier, with all that an offline check of it needs."""
    import asyncio

    from witness.system.client import Client
    from witness.system.clock import Clock
    from witness.verify.fetch import fetch_bundle
    from witness.verify.remote import Remote
    from witness.verify.report import Report
    from witness.verify.trust import Trust

    folder, trust = out or Path(f"{handle}.bundle"), Trust.of(registry_key, witness_keys, quorum, origin)

    async def fetch() -> Report:
        async with Client() as http:
            return await fetch_bundle(Remote(http, registry, Clock()), handle, witnesses, trust, folder, wait)

    report = asyncio.run(fetch())
    again = ["witness", "verify", "--bundle", str(folder), "--registry-key", str(registry_key or "KEY")]
    again += [word for keys in witness_keys for word in ("--witness-key", pin_text(keys))]
    again += ["--quorum", str(quorum)] if quorum else []
    again += ["--registry", origin] if origin else []
    report.facts |= {"bundle": str(folder), "command": shlex.join(again)}
    if report.evidence:
        report.note("the bundle holds evidence of a fork: add --save-evidence FILE to the offline check")
    code = say_report(report, require, as_json)
    if not as_json:
        say()
        say(f"Saved in {folder}. To check it offline:")
        say(f"  {shlex.join(again)}")
    return code
