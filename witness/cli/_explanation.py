"""A fork's explanation, for a terminal."""

from witness.cli._output import say, say_table
from witness.core.head import LogId
from witness.core.jsontext import Json

_LISTED = 50


def say_explanation(found: Json, log: LogId, *, is_open: bool) -> None:
    say(f"diverged split-view: {log}", level="diverged", bold=True)
    say(found["summary"])
    say()
    rows = [(b["name"], b["tree_size"], b["root"][:12], b["entry_count"]) for b in found["branches"]]
    say_table(("BRANCH", "SIZE", "ROOT", "ENTRIES READ"), rows)
    if found["compared"]:
        _say_some(("CHANGE", "LEAF", "WHOSE", "ENTRY"), [*map(_change, found["changes"])])
    elif found["common"] is None:
        say()
        say("No entry is listed, since it is not known which of them differ.")
        say("If another address of the log serves the missing branch, give it with --url.")
    else:
        for branch in found["branches"]:
            listed = [[(branch["name"], *_cells(entry))] for entry in branch["entries"]]
            _say_some(("ON", "LEAF", "WHOSE", "ENTRY"), listed)
    for title, key in (("Proved", "proved"), ("Not proved", "not_proved")):
        say()
        say(f"{title}:", bold=True)
        for sentence in found[key]:
            say(f"  {sentence}")
    if now := found["now"]:
        say()
        for trouble in found["troubles"]:
            say(f"From the log: {trouble}", level="outage")
        say(now["summary"], bold=True)
        if is_open:
            say(_next_step(found["id"], now["extends_our_head"]))


def _next_step(id: str, extends: bool | None) -> str:
    if extends is None:
        return "Waiting does no harm. Run this again once the log answers, or has grown."
    if extends:
        return f"To sign it again: witness incidents resolve {id} --note TEXT"
    return "Unless it returns, this key can never sign it again. The runbook lists your choices."


def _cells(entry: Json) -> tuple[object, ...]:
    return entry["index"], entry["who"] or "-", entry["text"]


def _change(change: Json) -> list[tuple[object, ...]]:
    word, before, after = change["change"], change["before"], change["after"]
    if word == "changed":
        return [(word, *_cells(before)), ("  to", *_cells(after))]
    if word == "reordered":
        return [(word, f"{before['index']} to {after['index']}", *_cells(after)[1:])]
    return [(word, *_cells(before or after))]


def _say_some(header: tuple[str, ...], items: list[list[tuple[object, ...]]]) -> None:
    if items:
        say()
        say_table(header, [row for item in items[:_LISTED] for row in item])
    if len(items) > _LISTED:
        say(f"And {len(items) - _LISTED:,} more, which --json lists.")
