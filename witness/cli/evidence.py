"""`witness evidence`: what an evidence file proves, offline, and handing one to the node."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import FILE_OR_STDIN, Parsed, json_option, load_config, read_file_or_stdin
from witness.cli._output import say, say_json
from witness.core.errors import Invalid
from witness.core.jsontext import Json, loads

if TYPE_CHECKING:
    from witness.evidence.offline import Key
    from witness.runtime.context import Context

NOT_PROVED = 4

_file_argument = click.argument(
    "file",
    type=FILE_OR_STDIN,
    help="One piece of evidence, a witness's evidence.json, a saved answer of /v1/evidence, or `-` for "
    "standard input.",
)
_OUTCOMES = {
    "diverged": "Signing is halted until you resolve incident {incident}; see docs/witness/runbook.md.",
    "resolved": "The resolution of incident {incident} covers it, so nothing is halted.",
    "former key": "It rests on a key that the registry has given up, so nothing is halted.",
    "not compared": "A resolution may cover it. It is kept until the node has placed its heads.",
}


def _read_key(text: str) -> "Key":
    from witness.evidence.offline import read_key

    return read_key(text)


@click.group("evidence")
def command() -> None:
    """Check evidence of a fork offline, or hand it to the node."""


@command.command()
@_file_argument
@click.option(
    "--key",
    "keys",
    type=Parsed("key", _read_key),
    multiple=True,
    required=True,
    help="The registry's key or the log's vkey, from a source that you trust. Repeatable.",
)
@click.option(
    "--one-log",
    is_flag=True,
    help="The keys are all one log's, as after a rotation. Without this, one key must have signed both "
    "heads.",
)
@json_option
def verify(file: Path, keys: tuple["Key", ...], one_log: bool, as_json: bool) -> int:
    """Check that a file proves that a log misbehaved.

    It needs no configuration and no network.

    Exits 0 if the file proves that the key's holder misbehaved, and 4 if it does not.
    """
    try:
        results = [_result(piece, keys, one_log) for piece in _pieces(file)]
    except Invalid as error:
        results = [{"proved": False, "reason": str(error)}]
    proved = any(result["proved"] for result in results)
    if as_json:
        say_json(results[0] if len(results) == 1 else {"proved": proved, "evidence": results})
    else:
        for number, result in enumerate(results):
            if number:
                say()
            _show(result)
    return 0 if proved else NOT_PROVED


@command.command("import")
@_file_argument
@json_option
def import_(file: Path, as_json: bool) -> int:
    """Hand evidence to the node, which acts on what it proves.

    Each piece is checked under the node's own pins. New evidence halts signing for its registry, is
    published, and goes to the peers and the alert channels. The daemon may be running.

    Exits 0 if any piece holds, and 4 if none does.
    """
    from witness.cli._node import with_node

    config = load_config()
    try:
        pieces = _pieces(file)
    except Invalid as error:
        results = [{"imported": False, "reason": str(error)}]
    else:
        results = with_node(config, lambda ctx: _import_all(ctx, pieces))
    imported = any(result["imported"] for result in results)
    if as_json:
        say_json(results[0] if len(results) == 1 else {"imported": imported, "evidence": results})
    else:
        for result in results:
            _show_import(result)
        if any(result["imported"] and not result["known"] for result in results):
            say("Peers, publishers and alert channels get it from the daemon, or at the next `witness once`.")
    return 0 if imported else NOT_PROVED


async def _import_all(ctx: "Context", pieces: list[object]) -> list[Json]:
    from functools import partial

    from witness.compare.owners import Owners
    from witness.compare.received_evidence import bring_in
    from witness.evidence.file import heads_of, kind_of, open_evidence, summary
    from witness.intake.loglists import LogLists
    from witness.publish.publishing import Publishing

    await ctx.part(LogLists).load()
    await ctx.part(Owners).admit_accused(pieces)
    results: list[Json] = []
    for piece in pieces:
        try:
            evidence = open_evidence(piece, ctx.pins.with_former_keys())
        except Invalid as error:
            results.append({"imported": False, "reason": str(error)})
            continue
        about = {"kind": kind_of(evidence), **heads_of(evidence)[0].log.json(), "summary": summary(evidence)}
        outcome = await ctx.store.write(partial(bring_in, ctx, evidence))
        results.append({"imported": True, **about, **outcome._asdict()})
    await ctx.part(Publishing).write_files()
    return results


def _show_import(result: Json) -> None:
    if not result["imported"]:
        say(f"Not imported: {result['reason']}.", level="suspect", bold=True)
        return
    where = " ".join(filter(None, (result["registry"], result["log"])))
    known = ", of which the node knew" * result["known"]
    say(f"Imported: {result['kind']} in {where}{known}", level="diverged", bold=True)
    say(f"  {result['summary']}")
    say(f"  {_OUTCOMES[result['result']].format(**result)}")


def _pieces(file: Path) -> list[object]:
    from witness.evidence.published import pieces_in

    document = loads(read_file_or_stdin(file), "the file")
    if not (pieces := pieces_in(document)):
        raise Invalid("the file holds no evidence")
    return pieces


def _result(piece: object, keys: tuple["Key", ...], one_log: bool) -> Json:
    from witness.evidence.file import heads_of, kind_of, summary
    from witness.evidence.offline import check

    try:
        proved = check(piece, keys, one_log=one_log)
    except Invalid as error:
        return {"proved": False, "reason": str(error)}
    return {
        "proved": True,
        "kind": kind_of(proved.evidence).value,
        "log": proved.log,
        "keys": [str(key) for key in proved.keys],
        "summary": summary(proved.evidence),
        "heads": [{"tree_size": head.size, "root": head.root.hex()} for head in heads_of(proved.evidence)],
        "not_proved": proved.limits,
    }


def _show(result: Json) -> None:
    if not result["proved"]:
        say(f"Not proved: {result['reason']}.", level="suspect", bold=True)
        say("This accuses nobody, and does not show that the log is honest.")
        return
    say(f"Proved: {result['kind']} in the log {result['log']}", level="diverged", bold=True)
    say(result["summary"])
    for key in result["keys"]:
        say(f"  key   {key}")
    for head in result["heads"]:
        say(f"  head  size {head['tree_size']}, root {head['root']}")
    say("It does not prove:")
    for limit in result["not_proved"]:
        say(f"  - {limit}")
