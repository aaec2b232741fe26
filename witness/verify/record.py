"""Checking the pages of a dossier, and joining them into one record."""

from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise

from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.core.wording import counted
from witness.f916.citizens import thumbprint
from witness.f916.dossier import EVENTS, Event, Page, objects_in, read_page, record_payload
from witness.f916.rows import GENESIS, row_hash
from witness.verify.heads import Heads
from witness.verify.proofs import included
from witness.verify.report import Report, Verdict
from witness.verify.saved import Saved

DOSSIER = ("handle", "events")


@dataclass(frozen=True, slots=True)
class Record:
    """It can be relied on only as far as the report's verdict says."""

    handle: str
    citizen_id: int
    events: tuple[Event, ...]  # in the log's order
    total: int
    complete: bool  # by the registry's own signed count
    keys: dict[str, PublicKey]  # by the thumbprint that each really has
    heads: tuple[Head, ...]  # of the pages, smallest first
    proved_under: dict[int, Head]  # by event id
    pages: tuple[Page, ...]

    def listed(self, name: str) -> list[Json]:
        """A list that every page repeats, from the last page."""
        return objects_in(self.pages[-1].document, name)


def check_record(files: list[Saved], heads: Heads | None, report: Report) -> Record | None:
    """`heads` is None when the run has no key at all, and can check only the content."""
    opened = [page for saved in files if (page := _check_page(saved, heads, report))]
    if not opened or len(opened) < len(files):
        return None
    opened.sort(key=lambda pair: _lateness(pair[0]))
    pages = tuple(page for page, _ in opened)
    if len({(page.handle, page.citizen_id) for page in pages}) > 1:
        names = ", ".join(sorted({f"{page.handle} (citizen {page.citizen_id})" for page in pages}))
        report.unusable(f"the dossier pages are of different citizens: {names}")
        return None
    events, proved_under = _join(opened, report)
    last = pages[-1]
    complete = len(events) == last.total and not last.has_more
    record = Record(
        last.handle,
        last.citizen_id,
        events,
        last.total,
        complete,
        _keys(pages, report),
        tuple(sorted({head for _, head in opened if head}, key=lambda head: head.size)),
        proved_under,
        pages,
    )
    _check_order(record, report)
    _check_completeness(record, report)
    _check_attestations(record, report)
    _state_limits(record, report)
    return record


def _lateness(page: Page) -> tuple[int, bool, int]:
    return page.total, not page.has_more, page.events[-1].id if page.events else 0


def _check_page(saved: Saved, heads: Heads | None, report: Report) -> tuple[Page, Head | None] | None:
    name, document = saved
    signed, row = document.get("registry_sig"), document.get("checkpoint")
    if not heads or not isinstance(signed, dict):
        report.note(f"{name} is unsigned: nothing ties its events to its handle, or its keys to either")
        report.cap(Verdict.UNANCHORED)
    elif not heads.expect_key(saved.named_key, name):
        return None
    elif heads.pin.key.verifies_text(signed.get("sig"), record_payload(document)):
        report.passed(f"registry signature  dossier {name} {heads.whose}")
    else:
        report.fail(f"the registry's signature on the dossier {name} does not verify {heads.whose}")
    try:
        page = read_page(document)
    except Invalid as error:
        report.unusable(f"{name} is not a dossier: {error}")
        return None
    row = row if isinstance(row, dict) else {}
    head = heads.open(row, name) if heads and row else None
    if head and head.log.name != EVENTS:
        report.fail(f"{name} rests on a head of {head.log.name}, not of {EVENTS}")
    if document.get("events_returned", len(page.events)) != len(page.events):
        said = quoted(document.get("events_returned"))
        report.fail(f"{name} holds {counted(len(page.events), 'event')}, and says that it holds {said}")
    _check_events(name, page, row, report)
    if heads and head:
        for event in page.events:
            heads.forks.notice_leaf(head, event.leaf_index, event.hash, event.row.get("proof"))
    return page, head


def _check_events(name: str, page: Page, head: Json, report: Report) -> None:
    faults = [(event, fault) for event in page.events if (fault := _fault(event, page.citizen_id, head))]
    for event, fault in faults:
        report.fail(f"event {event.id} in {name}: {fault}", EVENTS)
    if faults or not page.events:
        return
    hashed = sum(event.hash is not None for event in page.events)
    proved = sum(event.leaf_index is not None for event in page.events)
    hashes = counted(hashed, "hash", "hashes")
    report.passed(f"events  {name}: {hashes} recomputed, {proved} proved under the page's head")
    if legacy := len(page.events) - hashed:
        report.note(
            f"{name}: {counted(legacy, 'event has', 'events have')} no hash, being from before the sealed log"
        )
    last_proved = max((event.id for event in page.events if event.leaf_index is not None), default=0)
    # Otherwise any old event could be rewritten, hashed again and served without its proof.
    if old := [
        each.id for each in page.events if each.hash and each.leaf_index is None and each.id < last_proved
    ]:
        report.unusable(f"event {old[0]} in {name} has no proof, although a later event has one")
    elif hashed > proved:
        unproved = counted(hashed - proved, "event has", "events have")
        report.note(f"{name}: {unproved} no proof, as when newer than the head")


def _fault(event: Event, citizen_id: int, head: Json) -> str | None:
    try:
        if event.hash is not None and event.hash != row_hash(EVENTS, event.row | {"citizen_id": citizen_id}):
            return "its fields do not give its hash, so this is not what the log holds"
    except Invalid as error:
        return str(error)
    if event.leaf_index is not None and not included(event.hash, event.leaf_index, event.row["proof"], head):
        return "its inclusion proof does not lead to the head's root"
    return None


def _join(
    opened: list[tuple[Page, Head | None]], report: Report
) -> tuple[tuple[Event, ...], dict[int, Head]]:
    events: dict[int, Event] = {}
    proved_under: dict[int, Head] = {}
    for page, head in opened:
        for event in page.events:
            if events.setdefault(event.id, event).hash != event.hash:
                report.fail(f"the dossier gives two different events the id {event.id}", EVENTS)
            elif event.leaf_index is not None:
                events[event.id] = event
                proved_under |= {event.id: head} if head else {}
    return tuple(events[number] for number in sorted(events)), proved_under


def _check_order(record: Record, report: Report) -> None:
    """Ids are not hashed, so they could put an old event last. The leaves say what came when."""
    leaves = [(event.id, event.leaf_index) for event in record.events if event.leaf_index is not None]
    for (earlier, earlier_leaf), (later, later_leaf) in pairwise(leaves):
        if later_leaf <= earlier_leaf:
            report.fail(f"event {later} is numbered after event {earlier}, but is not after it in the log")
    previous = GENESIS
    for event in record.events:
        if event.hash is None and previous != GENESIS:
            report.fail(f"event {event.id} has no hash, although it follows sealed events")
        if record.complete and event.row.get("citizen_prev") not in (None, previous):
            report.fail(f"event {event.id} follows an event of this citizen that the dossier leaves out")
        previous = event.hash or previous


def _check_completeness(record: Record, report: Report) -> None:
    held = f"{len(record.events):,} of {record.handle}'s {counted(record.total, 'event')}"
    report.facts["dossier"] = {
        "handle": record.handle,
        "events": len(record.events),
        "events_total": record.total,
        "complete": record.complete,
    }
    if record.complete:
        report.passed(f"complete  {held}, by the registry's own count")
    elif len(record.events) > record.total:
        report.fail(f"the dossier holds {held}: more than it says there are")
    else:
        last = record.pages[-1]
        after = quoted(last.document.get("next_events_since"))
        gap = f"the next page is ?events_since={after}" if last.has_more else "earlier ones are missing"
        # One page is a fair thing to check. Several pages are meant to be the whole.
        tell = report.note if len(record.pages) == 1 else report.unusable
        tell(f"the dossier is incomplete: it holds {held}; {gap}. `witness fetch` saves every page")


def _keys(pages: tuple[Page, ...], report: Report) -> dict[str, PublicKey]:
    keys = {}
    for listed in (listed for page in pages for listed in objects_in(page.document, "keys")):
        try:
            key = PublicKey.parse(listed.get("public_key", listed.get("x")))
        except Invalid as error:
            report.note(f"the dossier lists a key that cannot be used: {error}")
            continue
        if listed.get("thumbprint", thumbprint(key)) != thumbprint(key):
            report.fail(f"the dossier lists the key {key} under a thumbprint that is not its own")
        keys[thumbprint(key)] = key
    return keys


def _check_attestations(record: Record, report: Report) -> None:
    about = [each for each in record.listed("attestations_about") if isinstance(each.get("payload"), str)]
    for each in about:
        if sha256(each["payload"].encode(errors="replace")).hexdigest() != each.get("payload_hash"):
            report.fail(f"the payload of attestation {quoted(each.get('id'))} does not give its hash")
    if about:
        report.not_proved.append(
            f"who issued the {counted(len(about), 'attestation')}: each hash was recomputed, "
            "but an issuer's key is in another dossier"
        )


def _state_limits(record: Record, report: Report) -> None:
    report.not_proved.append("that the registry left no event out: a dossier proves presence only")
    if any(event.leaf_index is None for event in record.events):
        report.not_proved.append("that the events without a proof are in the log")
    named = "`witness seal domain` asks the domains" if record.listed("bindings") else "it lists no domain"
    report.not_proved.append(f"any name behind the handle ({named})")
