"""Reading what a witness has signed, by the published formats and with none of the product's code."""

import json
from base64 import urlsafe_b64decode
from fnmatch import fnmatch
from functools import lru_cache

import rfc8785
from nacl.exceptions import BadSignatureError
from nacl.signing import VerifyKey

from tests.simulation.truth import named


@lru_cache(4096)
def sound(text):
    """The fields of a day-file line, if its own signature verifies."""
    try:
        line = json.loads(text)
        key, signature = (urlsafe_b64decode(line[name] + "==") for name in ("witness_public_key", "line_sig"))
        rest = {name: value for name, value in line.items() if name != "line_sig"}
        VerifyKey(key).verify(b"witness-node.line.v1:" + rfc8785.dumps(rest), signature)
    except (ValueError, KeyError, BadSignatureError):
        return None
    return line


def lines_in(files):
    return {text for name in files if fnmatch(name, "*/*.jsonl") for text in files[name].splitlines()}


def day_files_in(files):
    return sorted(name for name in files if fnmatch(name, "*/????-??-??.jsonl"))


def day_lines_in(files):
    return {text for name in day_files_in(files) for text in files[name].splitlines()}


def lines_of_page(body):
    """Of `/v1/countersignatures`, or of a subscriber's webhook."""
    return [rfc8785.dumps(line) for line in json.loads(body)["lines"]]


def lines_of_gossip(body):
    return [text.encode() for text in json.loads(body).get("pages", {}).get("lines", {}).get("items", ())]


def seqs(texts):
    return sorted(sound(text)["seq"] for text in texts)


def heads_of(texts):
    """Those that the lines countersign."""
    return {named(line) for line in map(sound, texts) if line and line["status"] == "countersigned"}


@lru_cache(4096)
def _marks_of(text):
    rows = (mark[0] for mark in json.loads(text)["record"]["marks"])
    return {(name or origin.partition("/")[2], size, root) for origin, name, size, root, *_ in rows}


def _journal_lines(files):
    """Short of one that a crash has torn."""
    return files.get("journal.jsonl", b"").split(b"\n")[:-1]


def marks_in(files):
    """Every head in the journal."""
    return set().union(*map(_marks_of, _journal_lines(files)))


def journal_in(files):
    """Its records."""
    return [json.loads(text)["record"] for text in _journal_lines(files)]


def lack_last_line(files):
    """Whether the journal names a line beyond the day files."""
    marked = (seq for record in journal_in(files) for _, seq, _ in record["chains"])
    return max(marked, default=0) > max(seqs(day_lines_in(files)), default=0)


def decisions_in(files):
    """The logs that the operator has retired, and the forks resolved."""
    if "state.json" not in files:
        return set()
    state = json.loads(files["state.json"])["state"]
    resolved = (i["id"] for i in state["incidents"] if i.get("closed_at") and i["id"] in state["evidence"])
    return {("retired", log[1]) for log, _ in state.get("retirements", ())} | {
        ("resolved", id) for id in resolved
    }
