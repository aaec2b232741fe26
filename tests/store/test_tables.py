"""Every query of every table, with the same answer from both databases."""

from collections import Counter
from dataclasses import replace

import pytest
from msgspec import structs

from witness.core.custody import ChainMark, Custody, Provenance, Reach
from witness.core.errors import LocalError
from witness.core.findings import Kind
from witness.core.head import Head, LogId, Note, Stamp
from witness.store import history
from witness.store.heads import Standing
from witness.store.incidents import Incident
from witness.store.lines import HELD, OURSELVES, Day, Line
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
    assert [*tx.values.under("é%/", BY_BYTES[0], 2)] == BY_BYTES[1:3]
    assert tx.values.unset(["éx/a", "éx/b"]) == {"éx/b"}
    assert [*tx.values.public("é%/B", 1)] == ["é%/_z"]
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
    assert (tx.logs.named("events"), tx.logs.named("")) == ([grown], [])
    assert tx.logs.grown_at() == dict.fromkeys(BY_BYTES, 5)
    assert tx.logs.changed(rev, 10) == [(rev + 1, grown.head)]
    assert (tx.logs.stands_at(head(2)), tx.logs.stands_at(head(2, 1))) == (True, False)
    tx.logs.set_retired(LOG, True)
    assert tx.logs.get(LOG) == replace(grown, retired=True)


def test_of_two_decisions_to_retire_a_log_the_later_stands(tx):
    state, grown = LogState(head(1), None, 1), LogState(head(2), None, 2)
    tx.logs.advance(None, state)
    assert tx.logs.retirements() == []
    tx.logs.set_retired(LOG, True)
    [(_, retired)] = tx.logs.retirements()
    assert not tx.logs.stands_at(state.head)
    assert not tx.logs.advance(state.head, grown, in_use=True)

    tx.logs.set_retired(LOG, False)
    [(_, undone)], rev = tx.logs.retirements(), tx.revisions.current
    for log, decision in ((LOG, retired), (LOG, undone), (LogId("unknown"), retired)):
        tx.logs.merge_retirement(log, decision)
    assert (tx.logs.retirements(), tx.logs.get(LOG), tx.revisions.current) == ([(LOG, undone)], state, rev)

    tx.logs.merge_retirement(LOG, ahead := retired + 2**40)  # made by a clock that was ahead
    assert tx.revisions.current > rev
    assert tx.logs.advance(state.head, grown)
    assert tx.logs.get(LOG) == replace(grown, retired=True)
    tx.logs.set_retired(LOG, False)
    tx.logs.merge_retirement(LOG, ahead)
    assert tx.logs.get(LOG) == grown


def test_a_log_that_the_operator_has_decided_on_is_not_forgotten(tx):
    for log in (LOG, LogId("log")):
        tx.logs.advance(None, LogState(head(1, log=log), None, 1))
    tx.logs.set_retired(LOG, True)
    for log in (LOG, LogId("log")):
        tx.logs.forget(log)
    assert [state.head.log for state in tx.logs.all()] == [LOG]


def test_custody_is_one_row_that_keeps_every_field(tx):
    assert tx.custody.find() is None
    with pytest.raises(LocalError, match="emptied"):
        tx.custody.get()
    full = Custody(
        "next",
        Provenance.ORIGINAL,
        "it's 100%?",
        "ab",
        1,
        2**40,
        3,
        Reach.GIT,
        True,
        False,
        "origin main",
        2**60,
    )
    for custody in (Custody("key", Provenance.COPY), full, replace(full, shared=False, pending=True)):
        tx.custody.set(custody)
        assert repr(Tx(tx.db, NOW).custody.get()) == repr(custody)
    assert tx.db.rows("SELECT count(*) FROM custody") == [(1,)]


def test_a_transaction_has_one_batch(tx):
    tx.custody.set(Custody("key", Provenance.ORIGINAL, batch=7, journaled=6))
    assert [tx.custody.batch(), tx.custody.batch()] == [8, 8]
    assert Tx(tx.db, NOW).custody.batch() == 9
    custody = Tx(tx.db, NOW).custody.get()
    assert (custody.batch, custody.journaled) == (9, 6)


def test_marks(tx):
    first, grown = LogState(head(1), None, 1), LogState(head(2**63 - 1), (1, b"\0\xff"), NOW)
    noted = LogState(head(3, log=LogId("log")), None, 5)
    for state in (grown, noted):
        tx.logs.advance(None, state)
        assert state not in tx.marks.unmarked()  # until `heads` bears it out
        tx.heads.add(state.head, Standing.SIGNED)
    assert (tx.marks.get(LOG), set(tx.marks.unmarked())) == (None, {grown, noted})

    tx.marks.set(first, 1)
    tx.marks.set(replace(noted, head=head(3, 1, noted.head.log)), 1)
    assert (tx.marks.get(LOG), set(tx.marks.unmarked())) == (first, {grown, noted})
    tx.marks.set(noted, 2)
    tx.marks.set(grown, 3)
    assert (set(tx.marks.after(1)), tx.marks.after(2), tx.marks.unmarked()) == ({grown, noted}, [grown], [])

    tx.marks.drop_after(2)
    assert (tx.marks.after(-1), tx.marks.unmarked()) == ([noted], [grown])


def test_a_mark_keeps_the_newest_cosigned_note(tx):
    tx.marks.set(LogState(head(1), None, 1), 1)
    tx.marks.set_cosigned(head(1, 1), "of another root")
    assert (tx.marks.cosigned(LOG), tx.marks.any_cosigned()) == (None, False)
    tx.marks.set_cosigned(head(1), "— us\n")
    assert (tx.marks.cosigned(LOG), tx.marks.any_cosigned()) == (("— us\n", 1), True)

    tx.marks.set(LogState(head(2), None, 2), 2)
    tx.marks.set_cosigned(head(1), "of a head that it has passed")
    assert tx.marks.cosigned(LOG) == ("— us\n", 2)
    tx.marks.set(LogState(head(3), None, 3), 3, "newer")
    assert tx.marks.cosigned(LOG) == ("newer", 3)


def test_chains(tx):
    first, later, other = ChainMark(ORIGIN, 4, "aa"), ChainMark(ORIGIN, 2**40, "bb"), ChainMark("é", 1, "cc")
    assert (tx.chains.get(ORIGIN), tx.chains.adopted(ORIGIN)) == (None, 0)
    tx.chains.set(first, 1)
    assert tx.chains.adopted(ORIGIN) == 0
    tx.chains.adopt()
    tx.chains.set(other, 2)
    tx.chains.set(later, 3)
    assert (tx.chains.get(ORIGIN), tx.chains.adopted(ORIGIN), tx.chains.adopted("é")) == (later, 4, 0)
    assert (set(tx.chains.after(1)), tx.chains.after(2)) == ({later, other}, [later])
    tx.chains.drop(ORIGIN)
    assert tx.chains.after(-1) == [other]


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
    assert Counter(agreement for _, _, agreement in tx.views.of("peer")) == {
        Agreement.AGREES: 2,
        Agreement.DIFFERS: 2,
        Agreement.NOT_COMPARED: 1,
    }


def line(seq, size=None, at=NOW):
    return Line(
        LOG, seq, at, "signed" if size else "suspect", size, head(size).root if size else None, b"%d" % seq
    )


def test_lines(tx):
    first, second, third = line(9, 1), line(10), line(11, 2, NOW + 86_400_000)
    today, tomorrow = day_of(first.at), day_of(third.at)
    assert [tx.lines.add(item, "key", 1) for item in (second, first, line(9, 7))] == [True, True, False]
    tx.lines.add(third, "next key", 2)

    assert (tx.lines.last(ORIGIN), tx.lines.origins()) == (third, [ORIGIN])
    assert tx.lines.after(ORIGIN, 9, 10) == [second, third]
    assert tx.lines.after(ORIGIN, 0, 10, 1) == [first, second]
    assert tx.lines.of_day(ORIGIN, today) == [first, second]
    assert (tx.lines.last(ORIGIN, 1), tx.lines.at(ORIGIN, 10), tx.lines.at(ORIGIN, 8)) == (
        second,
        second,
        None,
    )
    assert [tx.lines.naming(LOG, today, status) for status in ("signed", "suspect")] == [[first], []]
    assert [tx.lines.last_naming(head(1), day, "signed") for day in (today, tomorrow)] == [NOW, None]
    assert tx.lines.days(ORIGIN) == [Day(today, "key", 2, 5, 9, 10), Day(tomorrow, "next key", 1, 3, 11, 11)]
    assert len(tx.lines.days(ORIGIN, since=tomorrow)) == 1


DAY = 86_400_000
DAYS = [day_of(NOW + number * DAY) for number in range(3)]


def three_days(tx):
    """Lines 8 to 13, two to a day, each in the batch of its seq. Another registry has the same."""
    for seq in range(8, 14):
        made = line(seq, seq, NOW + (seq - 8) // 2 * DAY)
        for log in (LOG, LogId("other", "events")):
            tx.lines.add(replace(made, log=log), "key", seq)


def test_lines_are_found_by_their_head_and_on_the_last_days(tx):
    three_days(tx)
    assert [tx.lines.last_seqs(LOG, 9, batch) for batch in (8, 9)] == [[], [9]]
    assert sorted(tx.lines.recent_seqs(ORIGIN, 12)) == [10, 11, 12]


def test_dropped_lines_leave_their_days_counted_and_show_as_holes(tx):
    assert tx.lines.holes(ORIGIN) == []
    three_days(tx)
    whole = tx.lines.days(ORIGIN)
    assert tx.lines.holes(ORIGIN) == []

    tx.lines.drop(ORIGIN, 9, 9)
    assert tx.lines.holes(ORIGIN) == [(9, 9)]
    tx.lines.drop(ORIGIN, 11, 12)
    assert tx.lines.holes(ORIGIN) == [(9, 9), (11, 12)]
    tx.lines.drop(ORIGIN, 10, 10)
    assert tx.lines.holes(ORIGIN) == [(9, 12)]
    assert tx.lines.days(ORIGIN) == [Day(DAYS[0], "key", 1, 2, 8, 8), Day(DAYS[2], "key", 1, 3, 13, 13)]
    assert [tx.lines.day_up_to(ORIGIN, day).day for day in DAYS] == [DAYS[0], DAYS[0], DAYS[2]]

    tx.lines.drop(ORIGIN, 9)
    assert (tx.lines.holes(ORIGIN), tx.lines.last(ORIGIN).seq) == ([], 8)
    tx.lines.drop(ORIGIN, 0)
    assert (tx.lines.origins(), tx.lines.day_up_to(ORIGIN, DAYS[2])) == (["other"], None)
    assert tx.lines.days("other") == whole


def test_days_up_to_a_batch_count_no_later_line(tx):
    three_days(tx)
    assert tx.lines.days_up_to(ORIGIN, 13) == tx.lines.days(ORIGIN)
    assert tx.lines.days_up_to(ORIGIN, 10) == [
        Day(DAYS[0], "key", 2, 4, 8, 9),
        Day(DAYS[1], "key", 1, 3, 10, 10),
        Day(DAYS[2], "key", 0, 0, 0, 0),
    ]
    assert [item.seq for item in tx.lines.of_day(ORIGIN, DAYS[1], 10)] == [10]


def test_held_lines_get_a_batch_up_to_a_seq(tx):
    first, second, third = (replace(line(seq, seq), status="countersigned") for seq in (1, 2, 3))
    gap = replace(line(4), status="gap")
    for item, batch in ((gap, HELD), (third, HELD), (second, HELD), (first, 1)):
        tx.lines.add(item, "key", batch)
    assert (tx.lines.held(ORIGIN), tx.lines.gaps(ORIGIN)) == ([second, third, gap], [gap])
    assert tx.lines.newest_countersignatures(ORIGIN) == [first]

    tx.lines.set_batch(ORIGIN, 2, 5)
    assert [tx.lines.beyond(ORIGIN, batch) for batch in (4, 5)] == [[second, third, gap], [third, gap]]
    assert tx.lines.newest_countersignatures(ORIGIN) == [second]
    tx.lines.hold(ORIGIN, 2)
    assert tx.lines.held(ORIGIN) == [second, third, gap]


def test_our_latest_lines_come_with_their_batches_and_can_be_forgotten(tx):
    signed, last = line(1, 3), line(2)
    for item in (signed, last):
        tx.lines.add(item, "key", item.seq + 10)
        for peer in (OURSELVES, "peer"):
            tx.latest_lines.offer(peer, item, countersigned=bool(item.size))
    assert [row[1:] for row in tx.latest_lines.ours(0, 9)] == [(11, signed), (12, last)]
    assert [tx.latest_lines.forget_ours(ORIGIN, 2, HELD) for _ in range(2)] == [True, False]
    assert [row[2] for row in tx.latest_lines.ours(0, 9)] == [signed]
    assert len(tx.latest_lines.changed("peer", 0, 9)) == 2


def test_latest_lines(tx):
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
        tx.lines.add(replace(line(seq, seq, NOW + offset), status="countersigned"), "key", 1)
        tx.heads.add(head(seq), Standing.SIGNED)
    today = day_of(NOW)
    assert history.began(tx.db, ORIGIN) == NOW
    assert [history.day_before(tx.db, ORIGIN, day) for day in (today, "9999-01-01")] == [None, today]
    assert history.countersigned(tx.db, LOG, [today], 60_000) == [
        (NOW, NOW + 10, 2),
        (NOW + 60_000,) * 2 + (3,),
    ]
    assert history.accepted(tx.db, LOG, 2) == [(NOW, NOW, 2), (NOW, NOW, 3)]
