"""What a node has to tell: four streams of changes, each read by cursor, so idle logs cost nothing."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gossip.messages import MAX_ITEMS, MAX_REMINDER, PAGE_BYTES, Page
from witness.core.jsontext import dumps
from witness.evidence.pins import head_json
from witness.store.store import Tx

OwnLines = Callable[[Tx, int, int], list[tuple[int, bytes]]]  # those that may leave, after a revision

_ROOM = len(MAX_ITEMS) * PAGE_BYTES  # for all pages together; the reminder has the rest of a message


def pages(tx: Tx, cursors: Mapping[str, int], own_lines: OwnLines) -> dict[str, Page]:
    """A page for each stream that has changed."""
    found, room = {}, _ROOM
    for name, limit in MAX_ITEMS.items():
        # A cursor beyond our newest change was given by a store that has since been rolled back.
        wanted = cursors.get(name, 0)
        after = wanted if wanted <= tx.revisions.current else 0
        changes = _changes(tx, name, after, limit + 1, own_lines)
        taken = changes[: _fitting((item for _, item in changes[:limit]), PAGE_BYTES)]
        items = [item for _, item in taken]
        size = len(dumps(items))
        if size > _ROOM:  # it fits no message, and must not stop this stream for good
            items, size = [], 0
        if size > room:  # one large item, which waits for a message with less in it
            found[name] = Page(after, after, more=True)
        elif taken or after != wanted:
            found[name] = Page(after, taken[-1][0] if taken else after, items, len(taken) < len(changes))
            room -= size
    return found


def reminder(tx: Tx, peers: Iterable[str]) -> list[str]:
    """The furthest lines that we hold under any of a peer's keys, newest first."""
    held = sorted(
        (change for peer in peers for change in tx.latest_lines.changed(peer, 0, 2**31)), reverse=True
    )
    texts = list(dict.fromkeys(text.decode() for _, text in held))[:MAX_REMINDER]
    return texts[: _fitting(texts, 2 * PAGE_BYTES)]


def _changes(tx: Tx, name: str, after: int, limit: int, own_lines: OwnLines) -> list[tuple[int, Any]]:
    match name:
        case "evidence":
            return tx.incidents.evidence_after(after, limit)
        case "heads":
            return [(rev, head_json(head)) for rev, head in tx.logs.changed(after, limit)]
        case "questions":
            found = tx.questions.passed_on(after, limit)
            return [(rev, {"head": head_json(head), "hearsay": hearsay}) for rev, head, hearsay in found]
        case _:
            return [(rev, text.decode()) for rev, text in own_lines(tx, after, limit)]


def _fitting(items: Iterable[Any], budget: int) -> int:
    """How many of the items fit. The first always does."""
    count = 0
    for item in items:
        budget -= len(dumps(item)) + 1
        if budget < 0 and count:
            break
        count += 1
    return count
