"""`witness evidence verify`: what an evidence file proves, offline."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import Parsed, json_option
from witness.cli._output import say, say_json
from witness.core.errors import Invalid
from witness.core.jsontext import Json, loads
from witness.system.files import read_text

if TYPE_CHECKING:
    from witness.evidence.offline import Key

NOT_PROVED = 4


def _read_key(text: str) -> "Key":
    from witness.evidence.offline import read_key

    return read_key(text)


@click.group("evidence")
def command() -> None:
    """Check evidence of a fork, offline."""


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--key",
    "keys",
    type=Parsed("key", _read_key),
    multiple=True,
    required=True,
    help="The registry's key or the log's vkey, from a source that you trust. May be repeated.",
)
@click.option("--one-log", is_flag=True, help="The keys are all one log's, as after a rotation.")
@json_option
def verify(file: Path, keys: tuple["Key", ...], one_log: bool, as_json: bool) -> int:
    """Exit 0 if FILE proves that the key's holder misbehaved, and 4 if it does not.

    FILE is one piece of evidence, or a saved answer of /v1/evidence, or - for standard input.
    It needs no configuration and no network.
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


def _pieces(file: Path) -> list[object]:
    document = loads(read_text(Path("/dev/stdin") if str(file) == "-" else file), "the file")
    if isinstance(document, dict) and "format" not in document:
        document = document.get("evidence", document)
    if document == []:
        raise Invalid("the file holds no evidence")
    return document if isinstance(document, list) else [document]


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
