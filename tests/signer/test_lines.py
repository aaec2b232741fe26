"""Which lines the day files get, and how the chain goes on after a loss, damage or a wrong clock."""

from itertools import pairwise

import pytest

from tests.signer.host import (
    DAY,
    ELSEWHERE,
    GIT,
    HOUR,
    KEY,
    LEDGER,
    LOG,
    NEXT_KEY,
    NOTES,
    ORIGIN,
    POLLS,
    START,
    Rotating,
    incident,
    noted,
    stamped,
    start_of,
)
from witness.core.errors import LocalError
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.f916.lines import NO_LINE, line_hash, proved_from
from witness.keys import Identity
from witness.signer import lines
from witness.signer.furthest import furthest_countersigned
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.questions import REGISTRY, Question


def told(host):
    """Each line as its size, or as the reason and seqs of a gap."""
    return [
        (each.fields["reason"], *each.fields["missing"]) if each.status == "gap" else each.size
        for each in host.lines()
    ]


def grown(count):
    return ["a" * size for size in range(1, count + 1)]


async def test_lines_form_one_chain(host):
    await host.sign("a", stamped("b", LEDGER), "aa")
    found = host.lines()
    assert [(line.log, line.seq, line.at) for line in found] == [
        (LOG, 1, START),
        (LEDGER, 2, START),
        (LOG, 3, START),
    ]
    assert [line.fields["prev"] for line in found] == [NO_LINE, *(line_hash(line.text) for line in found[:2])]
    assert [each.line for each in host.signed_lines()] == found
    assert host.signer.lines.signed_today(host.tx, LOG) == [stamped("a"), stamped("aa")]
    host.spoil(3)
    assert host.signer.lines.signed_today(host.tx, LOG) == [stamped("a")]


async def test_unchanged_head_gets_a_line_each_hour_and_each_day(host):
    for seconds, count in [(0, 1), (0, 1), (HOUR - 0.001, 1), (0.001, 2), (15 * HOUR - 1, 3), (1, 4)]:
        host.clock.advance(seconds)
        await host.sign("a")
        assert len(host.lines()) == count


async def test_line_that_a_wrong_clock_dated_later_today_does_not_keep_back_a_new_one(host):
    for jump in (0.001, DAY):
        host.clock.jump(jump)
        await host.sign("a")
    host.clock.jump(-DAY - 0.001)
    await host.do(host.signer.lines.set_clock_back, ORIGIN)
    await host.sign("a")
    assert told(host) == [1, 1, ("clock", 2, 2), 1]


async def test_time_does_not_go_back_until_the_clock_is_confirmed(host):
    assert not lines.is_dated_ahead(host.tx, ORIGIN)
    host.clock.jump(DAY)
    await host.sign("a", "aa")
    host.clock.jump(-DAY)
    await host.sign("aaa")
    assert host.lines()[-1].at == START + DAY * 1000
    await host.change(stopped="a twin")
    await host.do(host.signer.lines.set_clock_back, ORIGIN)
    assert told(host) == [1, 2, 3]
    await host.change(stopped="")
    for _ in range(2):
        await host.do(host.signer.lines.set_clock_back, ORIGIN)
    await host.sign("aaaa")
    assert (told(host), host.lines()[-1].at) == ([1, 2, 3, ("clock", 1, 3), 4], START)
    assert lines.lost_lines(host.tx, ORIGIN) == []
    host.clock.advance(DAY)
    await host.sign("aaaaa")
    assert told(host)[5:] == [("clock", 4, 5), 5]


@pytest.mark.parametrize(
    ("line", "now", "ahead"),
    [(15 * HOUR, 0, False), (16 * HOUR, 15 * HOUR, False), (16 * HOUR, 15 * HOUR - 1, True)],
)
async def test_only_a_line_of_a_later_day_and_over_an_hour_ahead_sets_the_clock_back(host, line, now, ahead):
    host.clock.jump(line)
    await host.sign("a")
    host.clock.jump(now - line)
    assert lines.is_dated_ahead(host.tx, ORIGIN) == ahead
    await host.do(host.signer.lines.set_clock_back, ORIGIN)
    assert told(host) == [1, *[("clock", 1, 1)] * ahead]


@pytest.mark.parametrize(("first", "after"), [(3, [1, 2, ("lost", 3, 3), 4]), (1, [("lost", 1, 3), 4])])
async def test_lost_end_of_the_chain_is_noted_and_followed_by_its_mark(host, first, after):
    await host.sign(*grown(3))
    end = line_hash(host.lines()[-1].text)
    await host.lose(first, 3)
    await host.sign("aaaa")
    assert (told(host), host.lines()[-2].seq, host.lines()[-2].fields["prev"]) == (after, 4, end)


async def test_lost_end_is_noted_without_waiting_for_a_head(host):
    await host.sign(*grown(2))
    await host.lose(2)
    await host.change(stopped="a twin")
    await host.do(host.signer.lines.note_losses, ORIGIN)
    assert told(host) == [1]
    await host.change(stopped="")
    await host.do(host.signer.lines.note_losses, ORIGIN)
    assert told(host) == [1, ("lost", 2, 2)]


async def test_hole_is_noted_once_and_is_listed_until_all_of_it_turns_up(host):
    await host.sign(*grown(5))
    signed = host.signed_lines()
    await host.lose(2, 3)
    for _ in range(2):
        await host.do(host.signer.lines.note_losses, ORIGIN)
    assert told(host) == [1, 4, 5, ("lost", 2, 3)]
    assert [lines.lost_lines(host.tx, ORIGIN, noted_after) for noted_after in (5, 6)] == [[(2, 3)], []]
    for back in (signed[1], signed[2]):
        await host.take(lines=[back])
        assert lines.lost_lines(host.tx, ORIGIN) == [(2, 3)]
        await host.lose(back.line.seq)
    await host.take(lines=signed[1:3])
    await host.lose(4)
    await host.lose(1)
    assert lines.lost_lines(host.tx, ORIGIN) == []
    for old, new in [(b"[2,3]", b"[3,2]"), (b"{", b"")]:
        host.spoil(6, old, new)
        assert lines.lost_lines(host.tx, ORIGIN) == []


@pytest.mark.parametrize(
    ("days", "noted"),
    [((0, 0, 1), True), ((0, 1, 2), False), ((0, 1, 3), False), ((0, 0, 0, 1, 2, 2), False)],
)
async def test_hole_that_spans_a_whole_day_needs_no_note(host, days, noted):
    for history, (before, day) in zip(grown(len(days)), pairwise((0, *days)), strict=True):
        host.clock.advance((day - before) * DAY)
        await host.sign(history)
    await host.lose(hole := len(days) // 2 + 1)
    assert lines.unnoted_holes(host.tx, ORIGIN) == [(hole, hole)] * noted


async def test_hole_within_a_days_file_is_noted_whatever_the_dates_beside_it(host):
    await host.sign("a")
    host.clock.jump(3 * DAY)
    await host.sign("aa")
    host.clock.jump(-3 * DAY)
    await host.do(host.signer.lines.set_clock_back, ORIGIN)
    await host.sign("aaa")
    host.clock.jump(3 * DAY)
    await host.sign("aaaa")
    await host.lose(4)
    assert lines.unnoted_holes(host.tx, ORIGIN) == [(4, 4)]


async def test_damaged_line_is_never_vouched_for_by_the_next(host):
    await host.sign("a")
    end = line_hash(host.lines()[0].text)
    host.spoil(1)
    await host.sign("aa")
    assert (told(host), host.lines()[1].fields["prev"]) == ([1, 2], end)


async def test_damaged_held_lines_are_replaced(new):
    host = await new(POLLS, GIT)
    await host.sign(*grown(3))
    host.spoil(2)
    host.spoil(3)
    await host.sign("aaaa")
    assert (told(host), host.held()) == ([1, 4], [1, 2])
    assert host.lines()[1].fields["prev"] == line_hash(host.lines()[0].text)


@pytest.mark.parametrize("parts", [(NOTES,), (NOTES, GIT)], ids=["released", "held"])
async def test_prefix_claims_continuity_only_from_the_furthest_line(new, parts):
    host = await new(*parts)
    for history in ("", "a", "aa", "aaa"):
        await host.do(lambda tx, head: tx.heads.add(head, Standing.SETTLED), stamped(history))
    await host.sign(noted("aaaaa", LOG))
    for history, wait in [("", 0), ("a", 0), ("aaa", 0), ("aa", 0), ("aaa", HOUR)]:
        host.clock.advance(wait)
        await host.offer(stamped(history))
        await host.sign(stamped("b", LEDGER))
    claims = [(line.size, line.fields["consistency"]) for line in host.lines() if line.log == LOG]
    assert claims == [(0, "first observation"), (1, "first observation"), *[(3, "verified from 1")] * 2]
    assert [line.fields["from_root"] for line in host.lines() if line.size == 3] == [
        stamped("a").root.hex()
    ] * 2
    assert furthest_countersigned(host.tx, LOG) == (3, START + HOUR * 1000)


@pytest.mark.parametrize("doubt", ["damaged", "in question"])
async def test_prefix_gets_no_line_after_a_doubtful_one(new, doubt):
    host = await new(NOTES)
    await host.sign("a", noted("aaa", LOG))
    if doubt == "damaged":
        host.spoil(1)
    else:
        await host.do(lambda tx: tx.heads.forget(stamped("a")))
        await host.do(lambda tx: tx.questions.add(Question(stamped("a"), REGISTRY, False, START)))
    await host.offer(stamped("aa"))
    assert told(host) == [1]


async def test_prefix_gets_a_line_after_one_on_a_branch_that_was_given_up(new):
    host = await new(NOTES)
    await host.sign("a")
    await host.take(heads=[LogState(noted("bbb", LOG), start_of("bb"), START)], expected=True)
    await host.do(lambda tx: tx.heads.add(stamped("a"), Standing.CONFLICTS))
    await host.offer(stamped("bb"))
    assert [(line.size, proved_from(line.fields)) for line in host.lines()] == [(1, None), (2, None)]


async def test_head_is_refused_once_a_day_and_only_for_a_fork_of_its_log(host):
    forks = [incident(LEDGER, "other"), incident(LogId(ELSEWHERE, "events"))]
    await host.do(host.signer.lines.refuse, stamped("b"), forks[:1])
    assert host.lines() == []
    for wait in (0, HOUR, DAY):
        host.clock.advance(wait)
        await host.do(host.signer.lines.refuse, stamped("b"), forks)
    assert [(line.size, line.fields["incident"]) for line in host.lines()] == [(1, "fork")] * 2
    assert (host.mark(), furthest_countersigned(host.tx, LOG)) == (None, None)


async def test_suspicion_names_no_head(host):
    await host.do(host.signer.lines.suspect, incident(kind=Kind.ROLLBACK), {"tree_size": 7})
    [line] = host.lines()
    assert (line.status, line.size, line.fields["offered"]) == ("refused-regression", None, {"tree_size": 7})


async def test_day_is_finished_by_the_key_that_began_it(new):
    host = await new(identity=Rotating())
    host.clock.advance(DAY)
    host.identity = Identity.of(KEY)
    await host.open().sign("a")
    host.identity = Rotating()
    await host.open().sign("aa")
    host.clock.advance(DAY)
    await host.sign("aaa")
    assert [each.key for each in host.signed_lines()] == [KEY.public_key] * 2 + [NEXT_KEY.public_key]


async def test_key_out_of_reach_stops_countersigning_and_nothing_else(new):
    host = await new(identity=Rotating())
    await host.sign(*grown(3))
    host.clock.jump(DAY)
    await host.sign("aaaa")
    await host.lose(2)
    host.identity = Rotating(held=[])
    writer = host.open().signer.lines
    with pytest.raises(LocalError, match="no longer hold"):
        await host.offer(stamped("aaaaa"))
    host.clock.jump(-DAY)
    await host.do(writer.suspect, incident(kind=Kind.ROLLBACK), None)
    await host.do(writer.refuse, stamped("b"), [incident()])
    await host.do(writer.note_losses, ORIGIN)
    await host.do(writer.set_clock_back, ORIGIN)
    assert told(host) == [1, 3, 4]


async def test_lost_index_of_days_makes_no_note_of_a_gap(host):
    await host.sign("a")
    host.db.change("DELETE FROM days")
    await host.sign("aa")
    assert told(host) == [1, 2]


async def test_sound_line_is_followed_rather_than_its_damaged_mark(host):
    await host.sign("a")
    host.db.change("UPDATE chains SET hash = 'damaged'")
    await host.sign("aa")
    assert host.lines()[1].fields["prev"] == line_hash(host.lines()[0].text)


async def test_held_refusal_is_no_countersignature(new):
    host = await new(POLLS, GIT)
    await host.do(host.signer.lines.refuse, stamped("b"), [incident()])
    assert furthest_countersigned(host.tx, LOG) is None


async def test_each_claim_starts_at_the_line_before_whatever_was_pushed_between(new):
    host = await new(NOTES)
    await host.sign("a")
    await host.offer(noted("aa", LOG), pushed=True)
    await host.sign("aaa")
    host.clock.advance(3600)
    await host.sign("aaa")
    claims = [(line.size, proved_from(line.fields)) for line in host.lines()]
    assert claims == [(1, None), (3, start_of("a")), (3, start_of("a"))]


async def test_no_claim_starts_at_a_line_that_is_off_our_history(host):
    await host.sign("a", "aa")
    await host.take(heads=[LogState(stamped("abb"), start_of("a"), START)], expected=True)
    await host.do(lambda tx: tx.heads.add(stamped("aa"), Standing.CONFLICTS))
    await host.sign("abbb")
    assert proved_from(host.lines()[-1].fields) == start_of("abb")


async def test_only_a_sound_line_names_a_head_to_link(host):
    assert host.signer.lines.unlinked(host.tx, LOG) is None
    await host.sign("a")
    await host.do(lambda tx: tx.heads.forget(stamped("a")))
    assert host.signer.lines.unlinked(host.tx, LOG) == stamped("a")
    host.spoil(1)
    assert host.signer.lines.unlinked(host.tx, LOG) is None


async def test_a_pushed_head_from_before_a_step_without_proof_gets_no_line(new):
    host = await new(NOTES)
    await host.sign("a")
    for leaves in ("aa", "aaa"):
        await host.offer(noted(leaves, LOG), pushed=True)
    await host.take(heads=[LogState(noted("abbb", LOG), start_of("abb"), START)], expected=True)
    await host.offer(noted("abbbb", LOG), pushed=True)
    await host.do(lambda tx: tx.heads.add(stamped("a"), Standing.SETTLED))
    for leaves in ("aa", "abbb"):
        await host.offer(stamped(leaves), proof=None)
    assert [(line.size, proved_from(line.fields)) for line in host.lines()] == [(1, None), (4, start_of("a"))]
