"""What may leave, and when: only what the journal covers, and what still verifies."""

import asyncio
import gc
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from tests.signer.host import (
    DAY,
    ELSEWHERE,
    GIT,
    LEDGER,
    LOG,
    NOTES,
    ORIGIN,
    POLLS,
    PUBLISH_FIRST,
    PUSHES,
    SHARED,
    START,
    WATCH_ONLY,
    Host,
    Rotating,
    incident,
    noted,
    registry,
    stamped,
)
from witness.core.custody import Position, Provenance, Reach
from witness.core.errors import LocalError
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.signer.marker import Marker
from witness.signer.release import Damaged, holds_back
from witness.signer.signer import Offer
from witness.system.clock import day_of
from witness.system.files import locked, mark_of

TODAY = day_of(START)


def markers(host):
    return [(found := Marker(folder).read()) and found.position for folder in (host.state, host.public)]


def out(host, released):
    """The seqs that each way out gives, which must agree."""
    tx = host.tx
    found = released.lines(tx, ORIGIN, 0, 100)
    files = [released.day(tx, ORIGIN, day) for day in released.days(tx, ORIGIN)]
    assert b"".join(files) == b"".join(line.text + b"\n" for line in found)
    assert all(line in found for _, line in released.latest(tx))
    return [line.seq for line in found]


class Paused:
    """File work that waits for the test, as on a slow disk."""

    def __init__(self):
        self.calls, self.before = 0, {}

    async def __call__(self, work):
        self.calls += 1
        if step := self.before.pop(self.calls, None):
            await step()
        return work()

    def at(self, call, step):
        self.before[self.calls + call] = step


async def test_line_leaves_only_once_the_journal_and_both_markers_have_its_batch(host):
    first = await host.sign("a")
    await host.offer(stamped("a", LEDGER))
    assert (out(host, first), host.journal.claims[:-1]) == ([1], [stamped("a")])
    assert [line.seq for _, line in first.latest(host.tx)] == [1]
    second = await host.signer.release()
    assert (out(host, second), second.is_level, second.trouble) == ([1, 2], True, None)
    assert [host.scan.end.position, second.position, *markers(host)] == [host.custody.position] * 4
    assert (host.scan.end.records, host.journal.chains[ORIGIN].seq) == (3, 2)
    assert not second.covers(Position("another run", 0))


async def test_latest_lines_end_at_the_first_that_must_wait(new):
    host = await new(POLLS, registry(ELSEWHERE, "other"))
    released = await host.sign("a", stamped("b", LogId(ELSEWHERE, "events"), "other"))
    host.db.change("UPDATE lines SET batch = 99 WHERE origin = ?", (ORIGIN,))
    assert released.latest(host.tx) == []


async def test_new_process_releases_nothing_until_it_has_looked(host):
    await host.sign("a")
    position = host.custody.position
    assert (await host.open().signer.release(position)).covers(position)


async def test_release_with_nothing_new_touches_no_file(new):
    host = await new(blocking=(disk := Paused()))
    await host.sign("a")
    before = disk.calls
    assert (await host.signer.release()).is_level
    await host.offer(stamped("aa"))
    await host.signer.release(host.scan.end.position)
    assert disk.calls == before


async def test_callers_who_come_together_share_one_write_which_outlives_any_of_them(new):
    host = await new(blocking=(disk := Paused()))
    await host.offer(stamped("a"))
    callers = [asyncio.create_task(host.signer.release()) for _ in range(3)]
    await asyncio.sleep(0)
    callers[0].cancel()
    disk.at(1, lambda: host.offer(stamped("aa")))
    one, other = await asyncio.gather(*callers[1:])
    assert (out(host, one), out(host, other), host.scan.end.records) == ([1], [1], 2)


@pytest.mark.parametrize("turns", [1, 2])
async def test_idle_waits_for_a_write_that_is_due_or_under_way(new, turns):
    host = await new(blocking=(disk := Paused()))
    await host.offer(stamped("a"))
    disk.at(1, lambda: asyncio.sleep(0.002))
    caller = asyncio.create_task(host.signer.release())
    for _ in range(turns):
        await asyncio.sleep(0)
    await host.signer.idle()
    assert host.journal.marks
    await caller
    await host.signer.idle()


async def test_journal_that_cannot_be_written_keeps_new_lines_in(host):
    await host.sign("a")
    shutil.rmtree(host.public)
    host.public.touch()
    released = await host.sign("aa")
    assert (out(host, released), released.is_level) == ([1], False)
    assert str(host.public) in released.trouble
    host.public.unlink()
    assert out(host, await host.signer.release()) == [1, 2]


@pytest.mark.parametrize("restart", [False, True])
async def test_stopped_node_releases_what_was_out_and_loses_its_markers(host, restart):
    await host.sign("a", "aa")
    await host.do(host.signer.keep_up)
    await host.sign("aaa")
    await host.do(lambda tx: tx.custody.batch())
    await host.change(stopped="a twin")
    before = host.path.read_bytes()
    released = await (host.open() if restart else host).signer.release()
    assert (out(host, released), released.is_level, released.trouble) == (
        [1, 2, 3][: 3 - restart],
        False,
        None,
    )
    assert (markers(host), host.path.read_bytes()) == ([None, None], before)


async def test_stop_is_no_trouble_where_a_marker_cannot_be_removed(host):
    (host.public / ".marker").symlink_to((host.public / ".marker").rename(host.public / "moved"))
    await host.change(stopped="a twin")
    assert (await host.signer.release()).trouble is None


@pytest.mark.parametrize("change", [{"run": "2e"}, {"batch": 0}])
async def test_what_was_released_of_another_state_of_the_store_says_nothing_of_this_one(host, change):
    await host.sign("a")
    await host.change(provenance=Provenance.COPY, journaled=0, **change)
    if "run" in change:
        await host.do(host.signer.keep_up)
    assert (await host.signer.release()).position == (host.custody.run, 0)
    assert None not in markers(host)


async def test_store_learns_how_far_the_journal_is_and_never_less(host):
    released = await host.sign("a")
    await host.do(host.signer.keep_up)
    assert host.custody.journaled == released.position.batch
    await host.change(journaled=99)
    await host.do(host.signer.keep_up)
    assert host.custody.journaled == 99


async def test_database_that_turns_out_restored_stops_the_node_at_once(new):
    host = await new(SHARED, POLLS)
    host.db.copied = True
    assert "restored" in host.fence.why
    await host.change(stopped="a twin")
    assert host.fence.why == "a twin"


@pytest.mark.parametrize("damage", ["bit", "row", "seq"])
async def test_damaged_line_does_not_leave(host, damage):
    released = await host.sign("a", "aa", "aaa")
    if damage == "bit":
        host.spoil(2)
        host.spoil(3)
        assert (released.latest(host.tx), host.signer.damage) == ([], {(ORIGIN, TODAY)})
        assert [line.seq for line in released.lines(host.tx, ORIGIN, 0, 9)] == [1]
    else:
        host.db.change("DELETE FROM lines WHERE seq = 2" if damage == "row" else "UPDATE days SET lines = 2")
    with pytest.raises(Damaged, match=f"{ORIGIN} of {TODAY}"):
        released.day(host.tx, ORIGIN, *released.days(host.tx, ORIGIN))
    assert host.signer.damage == {(ORIGIN, TODAY)}


@pytest.mark.parametrize(("parts", "left"), [((POLLS,), [1, 3]), ((POLLS, GIT), [1])])
async def test_damaged_line_is_dropped_with_the_held_ones_after_it(new, parts, left):
    host = await new(*parts)
    await host.sign("a", "aa", "aaa")
    host.spoil(2)
    assert await host.do(lambda tx: host.signer.drop_damaged(ORIGIN, TODAY, tx)) == [2]
    assert host.seqs() == left


async def test_peers_are_told_of_the_furthest_sound_lines_in_place_of_a_dropped_one(host):
    await host.sign("a")
    for _ in range(2):
        await host.do(host.signer.lines.suspect, incident(kind=Kind.ROLLBACK), None)
    await host.sign("aa")
    host.spoil(4)
    await host.do(lambda tx: host.signer.drop_damaged(ORIGIN, TODAY, tx))
    assert host.latest() == [1, 3]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes() + b"{"),
        lambda path: path.write_bytes(b"junk\n" + path.read_bytes()),
        lambda path: path.write_bytes(path.read_bytes().splitlines(True)[0]),
    ],
)
@pytest.mark.parametrize("news", [[], ["aa"]])
async def test_spoiled_journal_is_written_anew_from_the_store(host, spoil, news):
    await host.sign("a")
    spoil(host.path)
    (draft := host.public / ".journal.jsonl.01234567.tmp").touch()
    assert (await host.sign(*news)).is_level
    assert (host.scan.end.records, host.scan.torn, draft.exists()) == (1, False, False)
    assert host.journal.claims == [host.mark(), host.tx.chains.get(ORIGIN)]
    assert markers(host) == [host.custody.position] * 2


def flip_unseen(path):
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(b'"shared":false', b'"shared":fals3', 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


async def test_damage_that_leaves_size_and_time_alone_is_found_on_doubt(host):
    await host.sign("a")
    flip_unseen(host.path)
    await host.signer.release()
    assert host.scan.end is None
    host.signer.doubt_journal()
    await host.signer.release()
    assert host.scan.end


@pytest.mark.parametrize("damaged", [False, True])
async def test_long_journal_begins_anew_from_itself_and_not_from_the_store(new, monkeypatch, damaged):
    monkeypatch.setattr("witness.signer.journal._RECORDS", 3)
    host = await new(POLLS, PUSHES)
    for head in (noted("a"), "a"):
        await host.sign(head)
    host.db.change("UPDATE marks SET size = 9 WHERE name = ''")
    if damaged:
        flip_unseen(host.path)
        assert "damaged while in use" in (await host.sign("aa")).trouble
        assert (await host.signer.release()).is_level
    else:
        await host.sign("aa")
        assert (host.scan.end.records, host.journal.claims[:2]) == (1, [stamped("aa"), noted("a")])


async def test_append_is_whole_and_synced_before_a_marker_moves(host, monkeypatch):
    write, synced, files = os.write, [], {*Path("/proc/self/fd").iterdir()}
    before = markers(host)
    with monkeypatch.context() as patch:
        patch.setattr(os, "write", lambda file, text: write(file, text[:100]))
        patch.setattr(os, "fdatasync", lambda _: synced.append((host.scan.end.position, markers(host))))
        await host.sign("a")
    assert synced == [(host.custody.position, before)]
    assert len([*Path("/proc/self/fd").iterdir()]) <= len(files)


async def test_append_that_was_not_synced_is_not_trusted(host, monkeypatch):
    def fail(_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fdatasync", fail)
        assert out(host, await host.sign("a")) == []
    assert out(host, await host.signer.release()) == [1]


async def test_journal_that_says_what_the_store_does_is_kept_as_it_is(host):
    await host.sign("a")
    await host.do(lambda tx: tx.custody.batch())
    host.lose_markers(host.public)
    before, end = mark_of(host.path), host.scan.end
    for _ in range(2):
        assert (await host.open().signer.release()).is_level
        host.lose_markers(host.public)
    assert (mark_of(host.path), markers(host)[0]) == (before, host.custody.position)
    await host.change(shared=True)
    await host.open().signer.release()
    assert (host.journal.shared, end.records) == (True, 2)


async def test_marker_that_a_crash_left_behind_is_brought_up(host):
    await host.sign("a")
    Marker(host.state).move(Marker(host.state).read()._replace(position=Position(host.custody.run, 0)))
    await host.open().signer.release()
    assert markers(host) == [host.custody.position] * 2


async def test_journal_that_holds_more_than_the_store_is_left_for_recovery(new):
    host, twin = await new(), await new()
    await host.sign("a")
    await twin.sign("a", "aa")
    shutil.copy(twin.path, host.path)
    released = await host.sign("ab")
    assert (out(host, released), released.is_level) == ([1], False)
    assert "holds what the store lacks" in released.trouble
    assert host.path.read_bytes() == twin.path.read_bytes()


async def test_stop_during_a_rewrite_ends_it(new):
    host = await new(blocking=(disk := Paused()))
    host.path.unlink()
    disk.at(2, lambda: host.change(stopped="a twin"))
    assert ((await host.signer.release()).is_level, host.path.exists()) == (False, False)


async def test_rewrite_releases_what_was_committed_during_it(new):
    host = await new(blocking=(disk := Paused()))
    host.path.unlink()
    disk.at(2, lambda: host.offer(stamped("a")))
    assert out(host, await host.signer.release()) == [1]


async def test_copy_that_only_watches_writes_a_journal_and_no_marker(tmp_path):
    host = Host(tmp_path, (WATCH_ONLY, POLLS))
    await host.start()
    await host.sign("a")
    await host.open().sign("aa")
    await host.open().signer.release()
    assert (host.journal.claims, markers(host)) == ([stamped("aa")], [None, None])


@pytest.mark.parametrize(
    "obstacle", [None, "lock", "earlier batch", "changed file", "no file", "stop", "key"]
)
async def test_push_is_journaled_with_its_commit_only_where_that_is_plain(new, obstacle):
    host = await new(POLLS, PUSHES, identity=Rotating(), blocking=(disk := Paused()))
    with ExitStack() as stack:
        if obstacle == "lock":
            stack.enter_context(locked(host.public, folder=True))
        elif obstacle == "earlier batch":
            await host.offer(stamped("a"))
        elif obstacle == "changed file":
            os.utime(host.path, (0, 0))
        elif obstacle == "no file":
            host.open()

        def push(tx):
            accepted = host.signer.offer(tx, Offer(None, noted("a"), pushed=True), halted=False)
            if obstacle == "stop":
                tx.custody.set(replace(tx.custody.get(), stopped="a twin"))
            elif obstacle == "key":
                tx.custody.set(replace(tx.custody.get(), key="another"))
            return accepted

        position = (await host.do(push)).cosignatures.position
    assert host.journal.claims == ([] if obstacle else [noted("a")])
    if not obstacle:
        before = disk.calls
        released = await host.signer.release(position)
        assert (released.is_level, disk.calls, markers(host)) == (True, before, [position] * 2)
        await host.offer(stamped("a"))
        assert await host.signer.release(position) is released


@pytest.mark.parametrize("lock", ["state/journal.lock", "public"])
@pytest.mark.parametrize("step", ["release", "propose", "start", "adopt", "unread_journal"])
async def test_journal_is_touched_only_under_its_locks(new, lock, step):
    held = []

    async def blocking(work):
        try:
            with locked(host.folder / lock, wait=False, folder=lock == "public"):
                held.append(False)
        except BlockingIOError:
            held.append(True)
        return work()

    host = await new(POLLS, GIT)
    await host.offer(stamped("a"))
    host.blocking = blocking
    host.open()
    steps = {"adopt": lambda: host.custodian.adopt(lambda tx: None)}
    await (steps.get(step) or getattr(host.signer, step, None) or getattr(host.custodian, step))()
    assert held == [False, True] if step == "adopt" else held and all(held)


async def test_proposal_is_the_files_as_they_will_be_and_both_records_say_so_first(new):
    host = await new(POLLS, PUSHES, GIT)
    assert (await host.signer.propose(), host.custody.pending, holds_back(host.tx)) == (None, False, False)
    for history, wait in [("a", 0), ("aa", DAY)]:
        host.clock.advance(wait)
        await host.sign(history)
        await host.publish()
    await host.sign("aaa")
    host.clock.advance(DAY)
    await host.sign("aaaa", noted("a"))
    proposal = await host.signer.propose()
    assert (host.custody.pending, host.journal.pending, out(host, await host.signer.release())) == (
        True,
        True,
        [1, 2],
    )
    texts = [line.text + b"\n" for line in host.lines()]
    days = host.tx.lines.days(ORIGIN)
    assert proposal.files == {(ORIGIN, days[1].day): texts[1] + texts[2], (ORIGIN, days[2].day): texts[3]}
    assert (proposal.days, proposal.journal.position.batch) == ({ORIGIN: days}, host.custody.batch + 1)
    assert proposal.content.startswith(host.path.read_bytes())
    assert await host.signer.propose() == proposal
    await host.do(host.signer.published, proposal)
    assert host.custody.journaled == proposal.journal.position.batch - 1
    assert out(host, await host.signer.release()) == [1, 2, 3, 4]
    assert host.path.read_bytes() == proposal.content


@pytest.mark.parametrize(("head", "reach"), [(stamped("a"), Reach.GIT), (noted("a", LOG), Reach.NONE)])
async def test_proposal_says_that_the_key_signs_only_if_it_holds_a_line(new, head, reach):
    host = await new(PUBLISH_FIRST, NOTES, GIT)
    await host.sign(head)
    assert (await host.signer.propose()).journal.reach is reach
    await host.change(reach=Reach.DIRECT)
    assert (await host.signer.propose()).journal.reach is Reach.DIRECT


async def test_line_without_a_new_head_is_proposed_too(new):
    host = await new(POLLS, GIT)
    await host.do(host.signer.lines.suspect, incident(kind=Kind.ROLLBACK), None)
    assert out(host, await host.publish()) == [1]


async def test_pending_ends_when_nothing_is_held_any_more(new):
    host = await new(POLLS, GIT)
    await host.change(pending=True)
    assert (await host.signer.propose(), host.custody.pending) == (None, False)


async def test_nothing_is_proposed_by_a_stopped_node_or_beside_a_journal_with_news(new):
    host, twin = await new(POLLS, GIT), await new()
    await host.sign("a")
    await host.change(stopped="a twin")
    assert (await host.signer.propose(), host.custody.pending) == (None, False)
    await host.change(stopped="")
    await twin.sign("b")
    shutil.copy(twin.path, host.path)
    assert await host.signer.propose() is None


@pytest.mark.parametrize("meanwhile", ["stopped", "released", "pushed"])
async def test_proposal_heeds_what_another_process_commits_while_the_journal_is_written(new, meanwhile):
    host = await new(POLLS, PUSHES, GIT, blocking=(disk := Paused()))
    await host.sign("a")
    steps = {
        "stopped": lambda: host.change(stopped="a twin"),
        "released": lambda: host.take(lines=host.signed_lines()),
        "pushed": lambda: host.offer(noted("a"), pushed=True),
    }
    disk.at(1, steps[meanwhile])
    proposal = await host.signer.propose()
    assert noted("a") in proposal.journal.claims if meanwhile == "pushed" else proposal is None


async def test_day_in_which_a_damaged_index_gives_a_line_twice_does_not_leave(host):
    released, tx = await host.sign("a"), host.tx
    tx.lines.of_day = lambda *_: host.lines() * 2
    with pytest.raises(Damaged):
        released.day(tx, ORIGIN, *released.days(tx, ORIGIN))


async def test_latest_lines_are_all_of_them_unless_a_limit_is_given(host):
    await host.do(
        lambda tx: [
            host.signer.lines.countersign(tx, stamped("a", LogId(ORIGIN, str(n))), None) for n in range(64)
        ]
    )
    assert len((await host.signer.release()).latest(host.tx)) == 65  # with the last of the chain


@pytest.mark.parametrize("end", ["fails", "is cancelled"])
async def test_write_that_nobody_waits_for_any_more_ends_quietly(new, end):
    async def step():
        caller.cancel()
        await asyncio.wait([caller])
        raise LocalError("the key is away") if end == "fails" else asyncio.CancelledError

    host, reported = await new(blocking=(disk := Paused())), []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: reported.append(context))
    await host.offer(stamped("a"))
    disk.at(1, step)
    caller = asyncio.create_task(host.signer.release())
    await asyncio.wait([caller])
    await host.signer.idle()
    await asyncio.sleep(0)
    caller = None
    gc.collect()
    assert reported == []


async def test_idle_waits_for_a_proposal(new):
    host = await new(POLLS, GIT, blocking=(disk := Paused()))
    await host.sign("a")
    disk.at(1, lambda: asyncio.sleep(0.002))
    proposing = asyncio.create_task(host.signer.propose())
    await asyncio.sleep(0)
    await host.signer.idle()
    assert proposing.done()


async def test_stopped_node_touches_no_file_for_a_proposal(new):
    host = await new(POLLS, GIT, blocking=(disk := Paused()))
    await host.change(stopped="a twin")
    before = disk.calls
    assert (await host.signer.propose(), disk.calls) == (None, before)


@pytest.mark.parametrize("provenance", [Provenance.ORIGINAL, Provenance.COPY])
async def test_only_the_original_puts_a_marker_back_on_doubt(new, provenance):
    host = await new(WATCH_ONLY, POLLS)
    await host.change(provenance=provenance)
    Marker(host.state).remove()
    host.signer.doubt_journal()
    await host.signer.release()
    assert Marker(host.state).exists() == (provenance is Provenance.ORIGINAL)


async def test_copy_that_only_watches_leaves_the_markers_of_the_original_alone(new):
    host = await new(WATCH_ONLY, POLLS)
    before = markers(host)
    await host.change(provenance=Provenance.COPY, run="2e")
    await host.sign("a")
    assert (host.journal.position.run, markers(host)) == ("2e", before)


async def test_journal_of_an_earlier_run_that_was_kept_is_not_read_at_each_release(new):
    host = await new(blocking=(disk := Paused()))
    host.lose_store()
    await host.start()
    before = disk.calls
    assert ((await host.signer.release()).is_level, disk.calls) == (True, before)


async def test_journal_of_another_run_is_not_extended_before_it_is_taken_in(host):
    await host.sign("a")
    await host.change(run="2e")
    assert "holds what the store lacks" in (await host.sign("aa")).trouble
