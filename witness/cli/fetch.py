"""`witness fetch`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import DURATION, PATH, URL, json_option
from witness.cli._output import say
from witness.cli._verdicts import (
    HANDLE,
    origin_option,
    pin_text,
    policy_file_option,
    quorum_options,
    registry_key_option,
    require_option,
    say_report,
    witness_sources_option,
)
from witness.core.ed25519 import PublicKey

if TYPE_CHECKING:
    from witness.verify.policy import PolicyFile


@click.command()
@click.argument("handle", type=HANDLE, help="The citizen's name in the registry.")
@policy_file_option
@click.option("--registry", type=URL, required=True, help="The registry's URL.")
@registry_key_option
@origin_option
@witness_sources_option
@quorum_options
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="The folder to save into. An earlier bundle is replaced; any other folder with files in it is "
    "refused. Default: HANDLE.bundle.",
)
@click.option(
    "--wait",
    type=DURATION,
    default="0s",
    show_default=True,
    help="How long to wait for the witnesses to reach the dossier's head.",
)
@require_option
@json_option
def command(
    handle: str,
    policy: "PolicyFile | None",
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
    """Save a citizen's dossier as a bundle, and verify it.

    The bundle holds all that an offline check needs: every page of the dossier, the witnesses' lines, and
    the proofs that link them.

    Exits as `witness verify` does on the bundle, or 3 if it got no dossier.
    """
    import asyncio

    from witness.system.client import Client
    from witness.system.clock import Clock
    from witness.verify.fetch import fetch_bundle
    from witness.verify.policy import sources_of, with_witnesses
    from witness.verify.remote import Remote
    from witness.verify.report import Report

    folder, named = out or Path(f"{handle}.bundle"), policy.witnesses if policy else ()
    trust = with_witnesses(named, registry_key, witness_keys, quorum, origin)
    witnesses = (*sources_of(named), *witnesses)

    async def fetch() -> Report:
        async with Client() as http:
            return await fetch_bundle(Remote(http, registry, Clock()), handle, witnesses, trust, folder, wait)

    report = asyncio.run(fetch())
    again, filed = ["witness", "verify", "--bundle", str(folder)], policy.terms if policy else {}
    again += ["--policy", str(policy.path)] if policy else []
    again += ["--registry-key", str(registry_key or "KEY")] * (str(registry_key) != filed.get("registry_key"))
    again += [word for keys in witness_keys for word in ("--witness-key", pin_text(keys))]
    again += ["--quorum", str(quorum)] * (quorum != filed.get("quorum"))
    again += ["--registry", str(origin)] * (origin != filed.get("origin"))
    report.facts |= {"bundle": str(folder), "command": shlex.join(again)}
    if report.evidence:
        report.note("the bundle holds evidence of a fork: add --save-evidence FILE to the offline check")
    code = say_report(report, require, as_json)
    if not as_json:
        say()
        say(f"Saved in {folder}. To check it offline:")
        say(f"  {shlex.join(again)}")
    return code
