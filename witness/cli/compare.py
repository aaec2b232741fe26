"""`witness compare`: two witnesses' files against each other, with no node."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import KEY, PATH, URL, config_path, json_option, load_config
from witness.cli._output import say, say_json, say_table
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import Json, indented
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin
from witness.system.clock import Clock, iso, span
from witness.system.files import read_lines, write_atomic
from witness.system.urls import origin_of

if TYPE_CHECKING:
    from gossip.sightings import Sightings
    from witness.evidence.pins import Pins
    from witness.system.http import Http

_LEVELS = {"agrees": ("ok", 0), "differs": ("diverged", 1), "not compared": ("outage", 3)}


@click.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--registry-key",
    "--key",
    "key",
    type=KEY,
    help="The registry's public key. Default: those in the configuration, or else the founding registry's.",
)
@click.option("--registry", type=URL, help="Ask this registry to link heads of different sizes.")
@click.option("--evidence", type=PATH, metavar="FILE", help="Where to save the evidence, if they differ.")
@json_option
def command(
    a: str, b: str, key: PublicKey | None, registry: str | None, evidence: Path | None, as_json: bool
) -> int:
    """Compare the heads in two witnesses' feeds or day files.

    A and B are each a file, a folder of day files or a URL. Exits 0 if they agree, 1 if they differ,
    and 3 if they could not be compared.
    """
    import asyncio

    report = asyncio.run(_report((a, b), _pins(key, registry), registry, relabel=key is not None))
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


async def _report(sources: tuple[str, str], pins: "Pins", registry: str | None, *, relabel: bool) -> Json:
    from gossip.compare import asking, compare, lag
    from gossip.sightings import Sightings
    from witness.evidence.file import evidence_json
    from witness.f916.client import RegistryClient, known_rate
    from witness.store.views import Agreement
    from witness.system.client import Client
    from witness.system.pace import Pace

    now, sides = Clock().now(), (Sightings(pins), Sightings(pins))
    async with Client() as http:
        problems = [await _read(http, source, seen, now) for source, seen in zip(sources, sides, strict=True)]
        client = registry and RegistryClient(http, registry, Pace(Clock(), known_rate(registry)))
        prover = asking(client, pins) if client else None
        results = await compare(*sides, prover)

    logs = []
    for result in results:
        # A bare key comes without an origin, so the lines name it. Evidence accuses the key in any case.
        origin = (relabel and (sides[0].registry or sides[1].registry)) or result.log.origin
        document = None
        if result.evidence:
            document = evidence_json(result.evidence)
            document["smaller"]["registry"] = document["larger"]["registry"] = origin
        logs.append(
            {"registry": origin, "log": result.log.name, "tree_sizes": result.sizes}
            | {"result": result.agreement, "detail": result.detail, "evidence": document}
        )
    partial = [Agreement.NOT_COMPARED] if any(problems) else []
    return {
        "result": Agreement.overall([*partial, *(result.agreement for result in results)]),
        "registry_keys": [str(pin.key) for pin in pins.registries.values()],
        "sources": [
            {
                "source": origin_of(source) if _is_url(source) and set(source) & set("?@") else source,
                "lines": seen.lines,
                "unused_lines": seen.unused,
                "heads": len(seen.heads),
                "last_heard": iso(min(seen.newest, now)) if seen.newest else None,
                "lag": lag(seen.heads, other.heads, now) if seen.heads else None,
                "problem": problem,
            }
            for source, seen, other, problem in zip(sources, sides, sides[::-1], problems, strict=True)
        ],
        "logs": logs,
    }


def _is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


async def _read(http: "Http", source: str, seen: "Sightings", now: int) -> str | None:
    """Gives the reason if it could not be read to its end."""
    from gossip.feeds import read_whole_feed

    if _is_url(source):
        origin_of(source)
        return await read_whole_feed(http, source, seen, now)
    files = sorted(Path(source).glob("*.jsonl")) if Path(source).is_dir() else [Path(source)]
    if not files:
        raise Invalid(f"{source} holds no .jsonl file; name the folder of one registry")
    for file in files:
        for _, text in read_lines(file):
            seen.take(text)
    return None if seen.objects else "it holds no lines of JSON"


def _show(report: Json, *, asked: bool) -> None:
    for label, side in zip("AB", report["sources"], strict=True):
        say(f"{label}: {side['source']}", bold=True)
        facts = [f"{side['heads']:,} heads in {side['lines']:,} lines ({side['unused_lines']:,} unused)"]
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
        say_table(("LOG", "A", "B", "RESULT", "WHY"), rows)
        say()
    say(report["result"], level=_LEVELS[report["result"]][0], bold=True)
    if not asked and any(log["result"] == "not compared" and all(log["tree_sizes"]) for log in logs):
        say("To link heads of different sizes, add --registry URL.")
