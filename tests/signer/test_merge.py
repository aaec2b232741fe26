"""Taking in what our key has signed: here, or on a twin."""

from dataclasses import replace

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
    REMOTE,
    START,
    WATCH_ONLY,
    Rotating,
    incident,
    noted,
    registry,
    stamped,
    start_of,
)
from witness.core.custody import ChainMark, Position, Provenance, Reach
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.f916.lines import NO_LINE, line_hash, seal_line
from witness.signer import chain, merge
from witness.signer.furthest import linked_from
from witness.signer.journal import Journal
from witness.signer.merge import Taken
from witness.signer.signedlines import signed_lines
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.questions import Question
from witness.system.clock import iso


def state(history, after=None, log=LOG):
    return LogState(stamped(history, log), after and start_of(after), START)


@pytest.fixture
async def twin(new):
    return await new()


async def test_own_records_are_no_news(host):
    await host.sign("a", "aa")
    before = host.custody
    assert await host.take(lines=host.signed_lines(), journal=host.journal) == Taken([], [], 0, False)
    assert (host.custody, merge.has_news(host.tx, host.identity, host.journal)) == (before, False)


@pytest.mark.parametrize("expected", [{}, {"expected": True}])
async def test_lines_of_a_twin_move_the_original_on_and_stop_it(host, twin, expected):
    await host.sign("a")
    await twin.sign("a", "aa", "aaa")
    taken = await host.take(lines=twin.signed_lines()[::-1], **expected)
    assert taken == Taken([stamped("aa"), stamped("aaa")], [], 0, True)
    assert (host.lines(), host.held(), host.latest()) == (twin.lines(), [], [3])
    assert host.tx.logs.get(LOG) == host.tx.marks.get(LOG) == state("aaa", "aa")
    assert (host.tx.chains.get(ORIGIN), linked_from(host.tx, LOG)) == (twin.tx.chains.get(ORIGIN), 0)
    assert host.custody.reach is Reach.DIRECT
    if expected:
        assert host.custody.is_original
    else:
        assert ("a peer holds" in host.custody.stopped, host.custody.state_rev) == (
            True,
            host.tx.revisions.current,
        )


async def test_copy_expects_news(host):
    await host.change(provenance=Provenance.COPY)
    assert (await host.take(heads=[state("a")])).news
    assert host.custody.stopped == ""


async def test_line_in_the_place_of_a_released_one_is_news_and_replaces_nothing(host, twin):
    await host.sign("aa")
    await twin.sign("b")
    before = host.lines()
    assert await host.take(lines=twin.signed_lines()) == Taken([], [stamped("b")], 0, True)
    assert (host.lines(), host.latest(), host.mark()) == (before, [1], stamped("aa"))
    await host.adopt()
    assert not (await host.take(lines=twin.signed_lines())).news


async def test_mark_of_a_lost_line_still_tells_a_clash(host, twin):
    await host.sign("aa", "aaa")
    await twin.sign("b", "bb")
    await host.lose(1, 2)
    assert [(await host.take(lines=[line])).news for line in twin.signed_lines()] == [False, True]


@pytest.mark.parametrize("public", [True, False])
async def test_held_lines_that_are_out_are_released_up_to_there(new, public):
    host = await new(POLLS, GIT)
    await host.sign("a", "aa", "aaa")
    assert await host.take(lines=host.signed_lines()[1:2], public=public) == Taken()
    assert (host.held(), host.tx.marks.get(LOG)) == (([3], state("aa", "a")) if public else ([1, 2, 3], None))
    assert host.custody.reach is (Reach.GIT if public else Reach.NONE)
    await host.take(heads=[host.tx.logs.get(LOG)], public=public)
    assert host.mark() == (stamped("aaa") if public else None)


async def test_chain_mark_releases_lines_with_their_marks_and_gives_up_the_old_key(new):
    host = await new(POLLS, GIT, identity=Rotating())
    host.clock.advance(DAY)
    await host.sign("a")
    host.clock.advance(HOUR)
    await host.sign("a")
    await host.do(host.signer.lines.refuse, stamped("bb"), [incident()])
    journal = replace((await host.signer.propose()).journal, marks={})
    await host.take(journal=journal)
    assert (host.held(), host.latest(), host.tx.marks.get(LOG)) == ([], [2, 3], host.tx.logs.get(LOG))
    assert host.custody.key == str(NEXT_KEY.public_key)


@pytest.mark.parametrize("marked", ["a", "aa"])
async def test_released_line_leaves_a_mark_that_is_as_far(new, marked):
    host = await new(NOTES, GIT)
    await host.sign("a")
    await host.do(lambda tx: tx.marks.set(LogState(noted(marked, LOG), None, 7), 1))
    await host.take(lines=host.signed_lines())
    assert host.tx.marks.get(LOG).grown_at == 7


async def test_what_never_left_gives_way_to_what_did(new, twin):
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.publish()
    await host.sign("aa", "aaa")
    await twin.sign("a", "ab")
    taken = await host.take(lines=twin.signed_lines()[1:])
    assert taken == Taken([stamped("ab")], [stamped("aaa")], 0, True)
    assert (host.lines(), host.last(), host.latest()) == (twin.lines(), stamped("ab"), [2])
    assert [host.tx.heads.standing(stamped(each)).ours for each in ("a", "aa", "aaa", "ab")] == [
        True,
        False,
        False,
        True,
    ]


async def test_head_from_a_record_takes_back_the_held_ones_of_every_origin(new):
    other = LogId(ELSEWHERE, "events")
    host = await new(POLLS, registry(ELSEWHERE), GIT)
    await host.sign("a", stamped("a", other))
    taken = await host.take(heads=[state("bb")])
    assert taken.unlinked == [stamped("a", other), stamped("a")]
    assert (host.last(other), host.tx.lines.origins(), host.tx.heads.standing(stamped("a")).ours) == (
        None,
        [],
        False,
    )


async def test_taking_back_gives_only_a_head_that_could_conflict(new):
    host = await new(POLLS, GIT)
    assert await host.do(merge.take_back, LOG) == []
    await host.sign("")
    assert (await host.do(merge.take_back, LOG), host.last()) == ([], None)
    assert host.tx.heads.standing(stamped("")).ours
    assert (await host.take(heads=[state("")])).moved == [stamped("")]
    assert await host.take(heads=[state("a")]) == Taken([stamped("a")], [], 0, True)
    await host.sign("aa")
    assert (await host.do(merge.take_back, LOG), host.last()) == ([stamped("aa")], stamped("a"))


async def test_retired_log_without_a_mark_moves_too(new):
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.do(lambda tx: tx.logs.set_retired(LOG, True))
    await host.take(heads=[state("bb")])
    assert (host.last(), host.tx.logs.get(LOG).retired) == (stamped("bb"), True)


@pytest.mark.parametrize("complete", [{}, {"complete": True}])
async def test_step_without_a_proof_puts_our_mark_in_question_unless_the_record_is_complete(new, complete):
    """The head of the last line is unlinked in any case."""
    host = await new(NOTES)
    await host.sign("a")
    await host.offer(noted("aa", LOG), pushed=True)
    await host.do(lambda tx: tx.heads.add(stamped("bbb"), Standing.CONFLICTS))
    await host.do(lambda tx: tx.questions.add(Question(stamped("bbb"), "a peer", False, START)))
    assert host.signer.lines.unlinked(host.tx, LOG) is None
    taken = await host.take(heads=[state("bbb", "bb")], **complete)
    assert (taken.unlinked, host.tx.heads.standing(stamped("aa")).ours) == (
        [stamped("aa")] * (not complete),
        bool(complete),
    )
    assert host.signer.lines.unlinked(host.tx, LOG) == stamped("a")
    assert (linked_from(host.tx, LOG), host.tx.heads.standing(stamped("bbb"))) == (3, Standing.SIGNED)
    assert host.tx.questions.of_log(LOG) == []


async def test_mark_is_known_without_its_head_and_a_head_is_not_without_its_log(host):
    await host.sign("a")
    await host.do(lambda tx: tx.heads.forget(stamped("a")))
    assert await host.take(heads=[state("a")]) == Taken()
    await host.do(lambda tx: tx.heads.add(stamped("a", LEDGER), Standing.SETTLED))
    assert (await host.take(heads=[state("a", log=LEDGER)])).moved == [stamped("a", LEDGER)]


async def test_refusal_whose_incident_is_lost_has_its_head_compared(host, twin):
    await twin.do(twin.signer.lines.refuse, stamped("b"), [incident()])
    await twin.do(twin.signer.lines.refuse, noted("bb", LOG), [incident()])
    await twin.do(twin.signer.lines.suspect, incident(kind=Kind.ROLLBACK), None)
    assert await host.take(lines=twin.signed_lines()) == Taken([], [stamped("b")], 0, True)
    await host.do(lambda tx: tx.incidents.save(incident()))
    assert (await host.take(lines=twin.signed_lines()), host.last()) == (Taken(), None)


async def test_damaged_lines_are_repaired_and_are_no_news(host):
    await host.sign("a", "aa", "aaa")
    signed, journal = host.signed_lines(), host.journal
    for seq in (1, 2, 3):
        host.spoil(seq)
    assert await host.take(journal=journal) == Taken()
    assert await host.take(lines=signed) == Taken(repaired=3)
    assert host.lines() == [each.line for each in signed]


@pytest.mark.parametrize("kept", [1, 3])
async def test_line_is_put_only_where_it_links(host, twin, kept):
    await host.sign("a", "aa", "aaa", "aaaa")
    await twin.sign("b", "bb")
    await host.lose(2)
    await host.lose(4 - kept)
    await host.take(lines=twin.signed_lines()[1:])
    assert host.seqs() == [kept, 4]


@pytest.mark.parametrize(
    ("known", "heard", "scattered", "stored"),
    [
        ([], 1, True, True),
        ([], 2, True, False),
        ([], 2, False, True),
        ([1], 3, True, True),
        ([3], 4, True, True),
        ([1], 4, True, False),
    ],
)
async def test_single_line_begins_no_days_file_unless_it_follows_ours(
    host, twin, known, heard, scattered, stored
):
    await twin.sign("a", "aa", "aaa")
    twin.clock.advance(DAY)
    await twin.sign("aaaa")
    signed = twin.signed_lines()
    await host.take(lines=[signed[seq - 1] for seq in known])
    await host.take(lines=[signed[heard - 1]], scattered=scattered)
    assert (host.seqs(), host.tx.chains.get(ORIGIN).seq) == (known + [heard] * stored, heard)


@pytest.mark.parametrize("record", ["lines", "journal"])
async def test_marks_of_a_watcher_give_way_once_the_key_has_signed(new, twin, record):
    host = await new(WATCH_ONLY, POLLS)
    await host.sign("bb")
    host.db.change("UPDATE marks SET batch = 0")  # as after an upgrade
    await twin.sign("a")
    before = twin.custody
    assert await twin.take(journal=replace(host.journal, position=before.position)) == Taken()
    taken = await host.take(**{record: twin.signed_lines() if record == "lines" else twin.journal})
    assert (taken.unlinked, host.mark()) == ([stamped("bb")], stamped("a"))
    assert host.custody.reach is (Reach.GIT if record == "lines" else Reach.DIRECT)


async def test_marks_of_one_watcher_count_for_another(new):
    host, twin = await new(WATCH_ONLY, POLLS), await new(WATCH_ONLY, POLLS)
    await host.sign(stamped("a", LEDGER))
    await twin.sign("a")
    await host.take(journal=twin.journal)
    assert (host.mark(), host.mark(LEDGER)) == (stamped("a"), stamped("a", LEDGER))


@pytest.mark.parametrize(("run", "batch", "news"), [("2e", 9, True), ("2e", 2, False), (None, 9, False)])
@pytest.mark.parametrize("provenance", [Provenance.ORIGINAL, Provenance.COPY])
async def test_terms_of_a_journal_are_taken_by_a_copy_or_with_news(host, provenance, run, batch, news):
    await host.change(provenance=provenance, since=3, batch=5, reach=Reach.GIT)
    before, is_copy = host.custody, provenance is Provenance.COPY
    journal = Journal(Position(run or before.run, batch), Reach.DIRECT, shared=True, remote=REMOTE)
    assert merge.has_news(host.tx, host.identity, journal) == (batch == 9)
    assert (await host.take(journal=journal, expected=True)).news == news
    after = replace(before, since=9 if news else 3, batch=max(5, batch), remote=REMOTE * is_copy)
    assert host.custody == (replace(after, reach=Reach.DIRECT, shared=True) if news or is_copy else after)
    if is_copy:
        before = host.custody
        await host.take(journal=Journal(journal.position, Reach.GIT, remote="another"))
        assert host.custody == before


@pytest.mark.parametrize(
    ("claim", "news"),
    [
        (stamped("aaa"), True),
        (stamped("b"), False),
        (ChainMark(ORIGIN, 2, "ab"), True),
        (ChainMark(ORIGIN, 1, "ab"), True),
    ],
)
async def test_journal_has_news_if_one_of_its_marks_has(host, claim, news):
    await host.sign("aa")
    claims = (
        {"chains": {ORIGIN: claim}}
        if isinstance(claim, ChainMark)
        else {"marks": {LOG: LogState(claim, None, 0)}}
    )
    assert merge.has_news(host.tx, host.identity, replace(host.journal, **claims)) == news


@pytest.mark.parametrize("provenance", [Provenance.ORIGINAL, Provenance.COPY])
async def test_only_a_copy_gives_up_a_key_for_a_journal_under_the_next(new, provenance):
    host = await new(identity=Rotating())
    await host.change(provenance=provenance)
    await host.take(journal=replace(host.journal, key=NEXT_KEY.public_key))
    assert host.custody.key == str((NEXT_KEY if provenance is Provenance.COPY else KEY).public_key)


@pytest.fixture
async def rotated(new):
    """Two lines of the old key and one of the new, and a host that has given the old one up."""
    source, host = await new(identity=Rotating()), await new(identity=Rotating())
    await source.sign("a", "aa")
    source.clock.advance(DAY)
    await source.sign("aaa")
    await host.change(key=str(NEXT_KEY.public_key))
    return host, source.signed_lines()


async def test_line_of_the_next_key_gives_up_the_old_one(new, rotated):
    host = await new(identity=Rotating())
    await host.take(lines=rotated[1][2:])
    assert host.custody.key == str(NEXT_KEY.public_key)


async def test_key_that_was_given_up_moves_nothing_and_only_fills_in_the_past(rotated, twin):
    host, signed = rotated
    await twin.sign("b", "bb", "bbb", "bbbb")
    assert await host.take(lines=twin.signed_lines(), journal=twin.journal) == Taken()
    assert (host.lines(), host.last()) == ([], None)
    await host.take(lines=signed[2:], expected=True)
    assert await host.take(lines=[signed[0], *twin.signed_lines()[1:]]) == Taken()
    assert host.seqs() == [1, 3]


@pytest.mark.parametrize(("days", "stored"), [(1, True), (2, False)])
async def test_key_that_was_given_up_begins_no_later_day(rotated, twin, days, stored):
    host, signed = rotated
    await host.take(lines=signed[2:], expected=True)
    twin.clock.advance(days * DAY)
    await twin.sign("b")
    await host.take(lines=twin.signed_lines())
    assert host.seqs() == [1] * stored + [3]


async def test_last_lines_of_a_former_key_are_vouched_for_by_the_chain(rotated, twin):
    host, _ = rotated
    await twin.sign("a", "aa", "aaa")
    await host.take(journal=replace(twin.journal, key=None), expected=True)
    await host.take(lines=twin.signed_lines())
    assert host.lines() == twin.lines()


@pytest.mark.parametrize("forgotten", [False, True])
async def test_released_line_raises_the_mark_to_the_logs_own_state_or_else_to_what_the_line_says(
    new, forgotten
):
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.publish()
    await host.sign("aa", "aaa")
    host.db.change("DELETE FROM logs" if forgotten else "UPDATE logs SET grown_at = 7")
    await host.do(chain.vouch, host.identity, ORIGIN)
    assert host.tx.marks.get(LOG) == replace(state("aaa", "aa"), grown_at=START if forgotten else 7)
    assert host.tx.chains.get(ORIGIN).seq == 3


async def test_line_in_the_place_of_any_released_one_is_news(host, twin):
    await host.sign("aa", "aaa")
    await twin.sign("b")
    assert (await host.take(lines=twin.signed_lines())).news


async def test_held_line_whose_text_is_sound_is_known_by_its_hash(new):
    host = await new(POLLS, GIT)
    await host.sign("a")
    proposal = await host.signer.propose()
    host.db.change("UPDATE lines SET size = 9")
    assert (await host.take(journal=proposal.journal), host.held()) == (Taken(), [])


@pytest.mark.parametrize("record", ["journal", "lines"])
async def test_own_first_signature_leaves_the_marks_of_what_was_only_watched(new, record):
    host = await new(WATCH_ONLY, POLLS)
    await host.sign(stamped("a", LEDGER))
    await host.start(POLLS, GIT)
    await host.sign("a")
    await host.take(
        **{record: host.signed_lines() if record == "lines" else (await host.signer.propose()).journal}
    )
    assert host.mark(LEDGER) == stamped("a", LEDGER)


async def test_watcher_learns_that_the_key_has_signed_from_a_journal_that_is_no_news(new):
    host = await new(WATCH_ONLY, POLLS)
    await host.take(journal=Journal(Position("2e", 0), Reach.DIRECT))
    assert host.custody.reach is Reach.DIRECT


async def test_record_that_may_not_be_public_is_still_news(host, twin):
    await twin.sign("a")
    await host.take(lines=twin.signed_lines(), public=False)
    assert (host.lines(), host.mark()) == (twin.lines(), stamped("a"))


async def test_line_that_names_no_size_gives_no_head(host):
    fields = {"registry": ORIGIN, "status": "refused", "registry_sig": "stray"}
    signed = signed_lines([seal_line(fields, iso(START), 1, NO_LINE, KEY).decode()], [KEY.public_key])
    assert await host.take(lines=signed) == Taken(news=True)


async def test_damaged_neighbour_keeps_no_line_out(host):
    await host.sign("a", "aa")
    signed = host.signed_lines()
    await host.lose(2)
    host.spoil(1)
    await host.take(lines=signed[1:])
    assert host.seqs() == [1, 2]


async def test_key_that_was_given_up_does_not_go_on_with_its_chain(new, twin):
    host = await new(identity=Rotating())
    await host.sign("a")
    await twin.sign("a", "aa")
    await host.change(key=str(NEXT_KEY.public_key))
    await host.take(lines=twin.signed_lines())
    assert host.seqs() == [1]


async def test_held_line_makes_no_past_for_a_key_that_was_given_up(rotated, twin):
    host, signed = rotated
    await host.take(lines=signed[2:], expected=True)
    await host.do(lambda tx: tx.lines.hold(ORIGIN, 3))
    await host.take(lines=signed[:1])
    assert host.seqs() == [3]


async def test_damaged_line_vouches_for_no_line_of_a_former_key(rotated, twin):
    host, signed = rotated
    await host.take(lines=signed[2:], expected=True)
    twin.clock.advance(2 * DAY)
    await twin.sign("b", "bb")
    host.spoil(3, signed[2].fields["prev"].encode(), line_hash(twin.lines()[1].text).encode())
    await host.take(lines=twin.signed_lines()[1:])
    assert host.seqs() == [3]


async def test_record_is_taken_for_whole_files_unless_it_says_otherwise(host, twin):
    await twin.sign("a", "aa")
    await host.take(lines=twin.signed_lines()[1:])
    assert host.seqs() == [2]
