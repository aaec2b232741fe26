"""`witness compare`: witnesses' files against each other, with no node."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import KEY, PATH, URL, config_path, json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError
from witness.core.jsontext import Json, indented
from witness.core.wording import counted
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.system.clock import Clock, iso, span
from witness.system.files import write_atomic
from witness.system.urls import origin_of

if TYPE_CHECKING:
    from gossip.accounts import Source
    from gossip.compare import Comparison
    from witness.evidence.pins import Pins

_LEVELS = {"agrees": ("ok", 0), "differs": ("diverged", 1), "not compared": ("outage", 3)}


@click.command()
@click.argument(
    "sources",
    nargs=-1,
    required=True,
    metavar="FILE|DIR|URL...",
    help="Each witness's feed or day files: a file, a folder, the URL of either, or a node's URL. In a "
    "folder, each feed and each subfolder of day files is a witness of its own.",
)
@click.option(
    "--registry-key",
    "--key",
    "key",
    type=KEY,
    help="The registry's public key. Default: those in the configuration, or else the founding registry's.",
)
@click.option(
    "--registry",
    type=URL,
    help="Ask this registry to link heads of different sizes, by its proofs or else its rows.",
)
@click.option("--evidence", type=PATH, metavar="FILE", help="Where to save the evidence, if they differ.")
@json_option
def command(
    sources: Sequence[str], key: PublicKey | None, registry: str | None, evidence: Path | None, as_json: bool
) -> int:
    """Compare the heads in witnesses' feeds or day files.

    It needs no node. Only the logs of 1F916 registries are compared.

    Exits 0 if they agree, 1 if they differ, and 3 if they could not be compared.
    """
    report = _report(sources, _pins(key, registry), registry, relabel=key is not None)
    proofs = [log["evidence"] for log in report["logs"] if log["evidence"]]
    if as_json:
        say_json(report)
    else:
        _show(report, asked=registry is not None)
    if proofs and evidence:
        try:
            write_atomic(evidence, indented(proofs[0]), overwrite=False)
        except FileExistsError:
            raise LocalError(f"{evidence} exists and is left as it is; name another file") from None
    if proofs and not as_json:
        say(f"The evidence is in {evidence}." if evidence else "Save the evidence with --evidence FILE.")
    return _LEVELS[report["result"]][1]


def _pins(key: PublicKey | None, registry: str | None) -> "Pins":
    from witness.evidence.pins import Pins

    if key:
        return Pins([RegistryPin(origin_of(registry or FOUNDING_ORIGIN), key)])
    configured = [entry.pin for entry in load_config().registry] if config_path().exists() else []
    return Pins(configured or [RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))])


async def _compared(sources: list["Source"], pins: "Pins", registry: str | None) -> list["Comparison"]:
    from gossip.compare import asking, compare
    from witness.f916.client import RegistryClient, known_rate
    from witness.system.client import Client
    from witness.system.pace import Pace

    async with Client() as http:
        client = registry and RegistryClient(http, registry, Pace(Clock(), known_rate(registry)))
        return await compare(
            [source.accounts for source in sources],
            asking(client, pins) if client else None,
            [evidence for source in sources for evidence in source.evidence],
        )


def _report(names: Sequence[str], pins: "Pins", registry: str | None, *, relabel: bool) -> Json:
    import asyncio

    from gossip.accounts import read_sources
    from gossip.compare import lag
    from witness.evidence.file import evidence_json
    from witness.store.views import Agreement

    now, sources = Clock().now(), read_sources(names, pins)
    results = asyncio.run(_compared(sources, pins, registry))
    accounts = [account for source in sources for account in source.accounts]
    # A bare key comes without an origin, so the lines name it. Evidence accuses the key in any case.
    named = next((account.registry for account in accounts if relabel and account.registry), None)
    logs = []
    for result in results:
        origin, document = named or result.log.origin, None
        if result.evidence:
            document = evidence_json(result.evidence)
            for head in (document.get(name, {}) for name in ("smaller", "larger", "head")):
                head.update({"registry": origin} if "registry" in head else {})
        logs.append(
            {"registry": origin, "log": result.log.name, "tree_sizes": result.sizes}
            | {"result": result.agreement, "detail": result.detail, "evidence": document}
        )

    def described(source: "Source") -> Json:
        heads = {head for account in source.accounts for head in account.heads}
        newest = max((account.newest for account in source.accounts), default=0)
        return {
            "source": source.name,
            "lines": sum(account.lines for account in source.accounts),
            "unused_lines": sum(account.unused for account in source.accounts),
            "heads": len(heads),
            "last_heard": iso(min(newest, now)) if newest else None,
            "lag": lag(heads, (head for each in accounts for head in each.heads), now) if heads else None,
            "problem": source.problem,
        }

    partial = [Agreement.NOT_COMPARED for source in sources if source.problem]
    return {
        "result": Agreement.overall([*partial, *(result.agreement for result in results)]),
        "registry_keys": [str(pin.key) for pin in pins.registries.values()],
        "sources": list(map(described, sources)),
        "logs": logs,
    }


def _show(report: Json, *, asked: bool) -> None:
    from gossip.compare import label

    labels = list(map(label, range(len(report["sources"]))))
    for name, side in zip(labels, report["sources"], strict=True):
        say(f"{name}: {side['source']}", bold=True)
        heads, lines = counted(side["heads"], "head"), counted(side["lines"], "line")
        facts = [f"{heads} in {lines} ({side['unused_lines']:,} unused)"]
        if side["last_heard"]:
            facts.append(f"last heard {side['last_heard']}, lag {span(side['lag'])}")
        say("   " + ", ".join(facts))
        if side["problem"]:
            say(f"   Not read: {side['problem']}", level="outage")
        elif not side["heads"]:
            say(f"   No head verifies under {' or '.join(report['registry_keys'])}; see --registry-key.")
    say()
    if logs := report["logs"]:
        rows = (
            (log["log"], *("-" if n is None else n for n in log["tree_sizes"]), log["result"], log["detail"])
            for log in logs
        )
        say_table(("LOG", *labels, "RESULT", "WHY"), rows)
        say()
    say(report["result"], level=_LEVELS[report["result"]][0], bold=True)
    if any(log["result"] == "differs" and not log["evidence"] for log in logs):
        more = "" if asked else ", or add --registry URL"
        say(f"That is a witness's signed word, and these lines hold no proof. Ask it for its evidence{more}.")
    elif not asked and any(log["detail"].startswith("nothing links") for log in logs):
        say("To link heads of different sizes, add --registry URL.")
