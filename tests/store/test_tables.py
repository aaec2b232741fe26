"""Every query of every table, with the same answer from both databases."""

from dataclasses import replace

import pytest
from msgspec import structs

from witness.core.findings import Kind
from witness.core.head import Head, LogId, Note, Stamp
from witness.store import history
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.lines import Day, Line
from witness.store.logs import LogState
from witness.store.questions import REGISTRY, STRANGER, Question
from witness.store.store import Tx
from witness.store.views import Agreement, View
from witness.system.clock import day_of

NOW = 1_800_000_000_000
ORIGIN = "https://registry.example"
LOG = LogId(ORIGIN, "events")
BY_BYTES = ["B", "_z", "a", "a-b", "aa", "é"]  # a dictionary has them in another order


def head(size, root=0, log=LOG):
    signed = Stamp(NOW, "sig") if log.name else Note("it's 100% a note?\n\n— log $1\n")
    return Head(log, size, bytes([root, size % 256]) + bytes(30), signed)


@pytest.fixture
def tx(database):
    db = database.connect()
    db.begin(write=True)
    return Tx(db, NOW)


def test_values(tx):
    for name in reversed(BY_BYTES):
        tx.values.set(f"é%/{name}", {"text": "\0?", "n": 2**60}, public=name < "a")
    tx.values.set("éx/a", 1)
    rev = tx.revisions.current
    tx.values.set("é%/B", {"n": 2**60, "text": "\0?"}, public=True)
    tx.values.delete("absent")
    assert tx.revisions.current == rev
    assert [*tx.values.under("é%/")] == BY_BYTES
    assert tx.values.public() == {f"é%/{name}": {"text": "\0?", "n": 2**60} for name in ("B", "_z")}
    tx.values.delete("éx/a")
    assert tx.values.get("éx/a", "gone") == "gone"
    tx.revisions.save()
    assert tx.db.rows("SELECT rev FROM revision") == [(rev + 1,)]


def test_logs(tx):
    noted = [LogState(head(2**63 - 1, log=LogId(origin)), None, 5) for origin in BY_BYTES]
    first, grown = LogState(head(0), None, 1), LogState(head(2), (1, b"\0\xff"), NOW)
    for state in (*reversed(noted), first):
        assert tx.logs.advance(None, state)
    rev = tx.revisions.current
    assert tx.logs.advance(first.head, grown)

    assert (tx.logs.all(), tx.logs.all(2, 1), tx.logs.count()) == ([grown, *noted], noted[:2], 7)
    assert tx.logs.get(LogId("a")).head.signed == noted[0].head.signed
    assert (tx.logs.of(ORIGIN), tx.logs.under("a-")) == ([grown], [noted[3]])
    assert [*tx.logs.each()] == [*noted[:-1], grown, noted[-1]]
    assert tx.logs.grown_at() == dict.fromkeys(BY_BYTES, 5)
    assert tx.logs.changed(rev, 10) == [(rev + 1, grown.head)]
    assert (tx.logs.stands_at(head(2)), tx.logs.stands_at(head(2, 1))) == (True, False)
    assert tx.logs.cosigned(LOG) is None
    tx.logs.set_cosigned(LOG, "— us\n")
    tx.logs.set_retired(LOG, True)
    assert (tx.logs.cosigned(LOG), tx.logs.get(LOG)) == ("— us\n", replace(grown, retired=True))


def test_heads(tx):
    assert (tx.heads.largest(LOG), tx.heads.ours_up_to(LOG, 9)) == (0, None)
    for size in (1, 2, 3, 5, 5):
        tx.heads.add(head(size), Standing.SIGNED)
    tx.heads.add(head(4, 1), Standing.CONFLICTS)
    for asked in (head(4), head(9)):
        tx.questions.add(Question(asked, "peer", False, NOW), pass_on=False)

    assert set(tx.heads.at_size(LOG, 4)) == {head(4), head(4, 1)}
    assert (tx.heads.ours_up_to(LOG, 4), tx.heads.largest(LOG)) == (head(3), 9)
    assert [tx.heads.first_seen_above(LOG, size) for size in (3, 5)] == [NOW, None]
    assert [tx.heads.pass_on(head(1)), tx.heads.pass_on(head(1))] == [True, False]
    tx.heads.keep_newest(LOG, 100)
    tx.heads.keep_newest(LOG, 2)
    tx.heads.forget(head(5))
    assert [size for size in (1, 2, 3, 5) if tx.heads.standing(head(size)).ours] == [1, 3]

    tx.heads.withdraw_answers()
    assert tx.questions.passed_on(0, 10) == [(tx.revisions.current, head(1), False)]
    tx.questions.close_log(LOG)
    tx.heads.withdraw_answers()
    assert tx.questions.passed_on(0, 10) == []


def test_conflicting_heads_do_not_push_ours_out(tx):
    for size in (1, 2, 8, 9):
        tx.heads.add(head(size), Standing.SIGNED if size < 3 else Standing.CONFLICTS)
    tx.heads.keep_newest(LOG, 1)
    assert [size for size in (1, 2, 8, 9) if tx.heads.standing(head(size)) is not Standing.OPEN] == [2, 8, 9]


def test_questions(tx):
    asked = [Question(head(5), asker, False, NOW) for asker in BY_BYTES]
    hearsay = [Question(head(size), STRANGER, True, size) for size in (6, 7, 8, 9)]
    for question in (*reversed(asked), *hearsay, hearsay[0]):
        tx.questions.add(question)
    assert tx.questions.firsthand() == tx.questions.about(head(5)) == asked
    assert (tx.questions.origins(), tx.questions.count(), tx.questions.count("a", ORIGIN)) == (
        [ORIGIN],
        10,
        1,
    )
    assert [row[1:] for row in tx.questions.passed_on(0, 7)][-2:] == [(head(5), False), (head(6), True)]

    for _ in range(2):
        tx.questions.record_try(head(5), 3, linked=False)
    tx.questions.set_unseen(head(5), 7)
    assert tx.questions.about(head(5))[0].progress == (NOW, 3, 2, NOW, 7)
    tx.questions.record_try(head(5), 4, linked=True)
    tx.questions.set_unseen(head(5), None)
    assert tx.questions.about(head(5))[0].progress == (NOW, 4, 0, None, None)

    tx.questions.close(head(5))
    tx.questions.supersede(STRANGER, head(10))
    tx.questions.expire_hearsay(7)
    tx.questions.drop_smallest(STRANGER, LOG)
    assert tx.questions.of(ORIGIN) == [hearsay[2]]


def test_views(tx):
    logs = ours, rival, ahead, unknown, refused = [LogId(ORIGIN, name) for name in "abcde"]
    for log in logs:
        for offered in (head(4, log=log), head(5, log=log), head(3, log=log)):
            tx.views.set("peer", offered)
    tx.heads.add(head(5, log=ours), Standing.SETTLED)
    tx.heads.add(head(5, log=rival), Standing.CONFLICTS)
    tx.logs.advance(None, LogState(head(2, log=ahead), None, 0))
    tx.questions.add(Question(head(5, log=ahead), "peer", False, NOW, tried_size=2))
    tx.questions.add(Question(head(5, 1, refused), REGISTRY, False, NOW))

    assert tx.views.get("peer", unknown) == View(head(5, log=unknown), NOW, Agreement.NOT_COMPARED)
    assert tx.views.get("other", ours) is None
    assert tx.views.tally("peer") == {Agreement.AGREES: 2, Agreement.DIFFERS: 2, Agreement.NOT_COMPARED: 1}


def line(seq, size=None, at=NOW):
    return Line(
        LOG, seq, at, "signed" if size else "suspect", size, head(size).root if size else None, b"%d" % seq
    )


def test_lines(tx):
    first, second, third = line(9, 1), line(10), line(11, 2, NOW + 86_400_000)
    today, tomorrow = day_of(first.at), day_of(third.at)
    assert [tx.lines.add(item, "key") for item in (second, first, line(9, 7))] == [True, True, False]
    released = tx.revisions.current
    tx.lines.add(third, "next key")

    assert (tx.lines.last(ORIGIN), tx.lines.origins()) == (third, [ORIGIN])
    assert tx.lines.after(ORIGIN, 9, 10) == [second, third]
    assert tx.lines.after(ORIGIN, 0, 10, released) == [first, second]
    assert tx.lines.texts(ORIGIN, today) == [b"9", b"10"]
    assert [tx.lines.naming(LOG, today, status) for status in ("signed", "suspect")] == [[first], []]
    assert [tx.lines.names(head(1), day, "signed") for day in (today, tomorrow)] == [True, False]
    assert tx.lines.days(ORIGIN) == [Day(today, "key", 2, 5, 9, 10), Day(tomorrow, "next key", 1, 3, 11, 11)]
    assert len(tx.lines.days(ORIGIN, since=tomorrow)) == 1


def test_tips(tx):
    for offered in (line(1, 3), line(2, 5), line(3, 4), line(4)):
        tx.latest_lines.offer("peer", offered, countersigned=bool(offered.size))
    assert (tx.latest_lines.countersigned("peer", LOG), tx.latest_lines.countersigned("", LOG)) == (
        (5, NOW),
        None,
    )
    assert [text for _, text in tx.latest_lines.changed("peer", 0, 2**31)] == [b"2", b"4"]


def test_incidents(tx):
    def save(id, kind, closed_at=None):
        made = Incident(id=id, topic=kind, kind=kind, log=LOG, detail="", opened_at=1, closed_at=closed_at)
        return tx.incidents.save(made)

    outage, fork = save("B", Kind.STALE), save("a", Kind.SPLIT_VIEW)
    over = [save(f"over {at}", Kind.STALE, at) for at in (30, 20, 10)]
    assert tx.incidents.open() == tx.incidents.open(ORIGIN) == [fork, outage]
    assert tx.incidents.open_of(LOG) == [outage, fork]

    fork = tx.incidents.restore(structs.replace(fork, closed_at=5))
    for keep in (100, 2):
        tx.incidents.prune_outages(keep)
    assert tx.incidents.closed(10) == [*over[:2], fork]
    assert tx.incidents.diverged() == tx.incidents.diverged(ORIGIN) == [tx.incidents.get("a")] == [fork]

    for number in range(2):
        tx.incidents.add_evidence("a", {"number": number})
    assert tx.incidents.evidence_of("a") == [{"number": 0}, {"number": 1}]
    assert tx.incidents.evidence_after(tx.revisions.current - 1, 5) == [(tx.revisions.current, {"number": 1})]


def test_outbox(tx):
    for channel, incident in (("mail", "a"), ("mail", "b"), ("ping", "")):
        tx.outbox.add(channel, incident, {"text": "é"}, NOW)
    first, second, ping = tx.outbox.all()
    tx.outbox.restore(first)
    assert (tx.outbox.counts(), tx.outbox.of_channel("ping")) == ({"mail": 2}, [ping])

    assert [tx.outbox.claim(first, 7), tx.outbox.claim(first, 8)] == [True, False]
    tx.outbox.failed(first, "refused")
    tx.outbox.remove(ping)
    assert tx.outbox.of_incident("a") == [structs.replace(first, due_at=7, attempts=1, error="refused")]
    assert tx.outbox.all()[1:] == [second]


def test_history(tx):
    for seq, offset in enumerate((0, 10, 60_000), 1):
        tx.lines.add(replace(line(seq, seq, NOW + offset), status="countersigned"), "key")
        tx.heads.add(head(seq), Standing.SIGNED)
    today = day_of(NOW)
    assert history.began(tx.db, ORIGIN) == NOW
    assert [history.day_before(tx.db, ORIGIN, day) for day in (today, "9999-01-01")] == [None, today]
    assert history.countersigned(tx.db, LOG, [today], 60_000) == [
        (NOW, NOW + 10, 2),
        (NOW + 60_000,) * 2 + (3,),
    ]
    assert history.accepted(tx.db, LOG, 2) == [(NOW, NOW, 2), (NOW, NOW, 3)]
