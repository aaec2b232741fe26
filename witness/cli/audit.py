"""`witness audit`: replay whole logs, and name the first break in each."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import KEY, PATH, URL, Parsed, config_path, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.core.findings import Level
from witness.core.jsontext import Json, indented
from witness.f916.client import RegistryClient, known_rate
from witness.f916.heads import RegistryPin
from witness.system.files import cause, write_atomic
from witness.system.http import DEADLINE
from witness.system.pace import Pace, Rate
from witness.system.urls import origin_of

if TYPE_CHECKING:
    from witness.evidence.chain import ChainBroken
    from witness.mirror.audit import Audited

_Target = tuple[RegistryPin, str, Rate | None]  # with the URL to fetch from, and the pace


@click.command()
@click.option("--registry", "url", type=URL, help="The registry to audit. Default: all that are configured.")
@click.option(
    "--registry-key", "key", type=KEY, help="The public key of --registry. With it, no configuration is read."
)
@click.option("--log", "logs", multiple=True, metavar="NAME", help="Only this log. Repeatable.")
@click.option(
    "--rate",
    type=Parsed("rate", Rate.parse),
    help="The most requests to send, like 8/10s. Default: the configured `rate`; with --registry-key, "
    "8/10s for the founding registry.",
)
@click.option(
    "--out",
    type=PATH,
    default=".",
    metavar="DIR",
    help="Where to save evidence. Default: the current folder.",
)
@json_option
def command(
    url: str | None, key: PublicKey | None, logs: tuple[str, ...], rate: Rate | None, out: Path, as_json: bool
) -> int:
    """Replay a registry's whole logs, and name the first break.

    Every row's hash and link is recomputed, and the tree is compared with the newest signed head. It reads
    no store, so after the registry rotates its key, give it the new one.

    With --json it prints `level` and `logs`. Each log has `registry`, `log`, `tree_size`, `root`, `level`,
    `result` and `detail`, and a break adds `row_id`, `leaf_index`, `evidence` and `evidence_file`.

    Exits 0 if all is whole, 1 with evidence, 3 if the rows could not be read, and 4 if the rows or a head
    are wrong.
    """
    import asyncio

    targets, deadline = _targets(url, key)
    targets = [(pin, address, rate or configured) for pin, address, configured in targets]
    reports = [_report(audited, out) for audited in asyncio.run(_replay(targets, logs, deadline))]
    level = max((Level(report["level"]) for report in reports), key=lambda level: level.rank)
    if as_json:
        say_json({"level": level, "logs": reports})
    else:
        for report in reports:
            _print(report)
    return level.exit_code


def _targets(url: str | None, key: PublicKey | None) -> tuple[list[_Target], float]:
    if key:
        if not url:
            raise click.UsageError("--registry-key needs --registry URL.")
        return [(RegistryPin(origin_of(url), key), url, known_rate(url))], DEADLINE
    if url and not config_path().exists():
        raise click.UsageError("--registry needs --registry-key KEY, or a configuration that holds the key.")
    config = load_config()
    entries = [entry for entry in config.registry if not url or url in (entry.origin, entry.url)]
    if not entries:
        raise LocalError(
            f"{config_path()} has no [[registry]]{f' for {url}' if url else ''}. "
            "Add one, or pass --registry URL --registry-key KEY."
        )
    return [(entry.pin, entry.address, entry.rate) for entry in entries], config.node.timeout


async def _replay(targets: list[_Target], logs: tuple[str, ...], deadline: float) -> list["Audited"]:
    from witness.cli._progress import progress_bars
    from witness.mirror.audit import Auditor
    from witness.system.client import Client
    from witness.system.clock import Clock

    clock, results = Clock(), []
    async with Client(deadline) as http:
        for pin, url, rate in targets:
            with progress_bars() as progress:
                auditor = Auditor(pin, RegistryClient(http, url, Pace(clock, rate)), clock, progress)
                results += [audited async for audited in auditor.audit(logs)]
    return results


def _report(audited: "Audited", out: Path) -> Json:
    from witness.evidence.file import evidence_json
    from witness.mirror import Broken, Mismatch, Reproduced

    head, outcome = audited.head, audited.outcome
    report: Json = {"registry": audited.log.origin, "log": audited.log.name or None}
    report |= {"tree_size": head.size if head else None, "root": head.root.hex() if head else None}
    if isinstance(outcome, Reproduced):
        detail = "every row hashes to its leaf and links to the one before, and they give the signed root"
        return report | {"level": Level.OK, "result": "whole", "detail": detail}
    if isinstance(outcome, Mismatch):
        result = "leaves-mismatch" if head else "bad-head"
        return report | {"level": Level.SUSPECT, "result": result, "detail": outcome.detail}
    if not isinstance(outcome, Broken):
        return report | {"level": Level.OUTAGE, "result": "not-audited", "detail": outcome.detail}
    evidence = outcome.evidence
    detail = f"row {evidence.row_id} (leaf {evidence.index}) does not link to the row before it"
    if outcome.earlier:
        detail += f"; before that, {outcome.earlier}"
    report |= {"level": Level.DIVERGED, "result": "chain-broken", "detail": detail}
    report |= {"row_id": evidence.row_id, "leaf_index": evidence.index, "evidence": evidence_json(evidence)}
    return report | _save(evidence, report["evidence"], out)


def _save(evidence: "ChainBroken", document: Json, out: Path) -> Json:
    """A folder that cannot be written must not lose the finding, so it is no error."""

    head = evidence.head
    path = out / f"chain-broken-{head.log.name}-{evidence.index}-{head.root.hex()[:12]}.json"
    try:
        out.mkdir(parents=True, exist_ok=True)
        write_atomic(path, indented(document))
    except OSError as error:
        return {"evidence_file": None, "not_saved": cause(error)}
    return {"evidence_file": str(path)}


def _print(report: Json) -> None:
    name = "/".join(filter(None, (report["registry"], report["log"])))
    say(f"{name}: {report['result']}", level=report["level"], bold=True)
    if report["root"]:
        say(f"  Signed head: size {report['tree_size']:,}, root {report['root'][:12]}")
    say(f"  {report['detail'][0].upper()}{report['detail'][1:]}.")
    if report.get("evidence_file"):
        say(f"  Evidence: {report['evidence_file']}")
        say("  Anybody can check it offline: witness evidence verify FILE --key REGISTRY_KEY")
    elif "evidence" in report:
        say(f"  The evidence could not be saved ({report['not_saved']}). Here it is:")
        say_json(report["evidence"])
