"""When a store counts as the original: at a start, on a remote's word, and on the operator's."""

import os
import shutil
import time
from dataclasses import replace

import pytest

from tests.signer.host import (
    DAY,
    GIT,
    HOUR,
    KEY,
    LEDGER,
    NEXT_KEY,
    ORIGIN,
    POLLS,
    PUSHES,
    REMOTE,
    SHARED,
    TLOG,
    WATCH_ONLY,
    Host,
    Rotating,
    noted,
    stamped,
)
from witness.core.custody import ChainMark, Position, Provenance, Reach
from witness.core.errors import LocalError
from witness.signer.copies import Records
from witness.signer.custodian import Start
from witness.signer.fence import Open, Provisional, Stopped
from witness.signer.journalfile import JournalFile
from witness.signer.marker import Marker, Named
from witness.store.heads import FEWEST_KEPT
from witness.store.logs import LogState
from witness.system.files import locked

ORIGINAL, COPY = Provenance.ORIGINAL, Provenance.COPY


async def as_copy(host, *parts):
    host.lose_markers()
    await host.start(*parts)
    assert host.custody.provenance is COPY


async def test_empty_store_signs_nothing_until_it_is_adopted(tmp_path):
    host = Host(tmp_path, (POLLS,))
    assert await host.start() == Start(None, False)
    assert (type(host.fence), host.custody.stopped, host.path.exists()) == (Stopped, "", False)
    assert (host.custody.key, len(host.custody.run), host.custody.shared) == (str(KEY.public_key), 16, False)
    await host.custodian.adopt(lambda tx: tx.values.set("also", 1))
    assert (host.fence, host.tx.values.get("also"), host.custody.reach) == (Open(), 1, Reach.NONE)
    await host.start()
    assert host.fence == Open()


@pytest.mark.parametrize("parts", [(POLLS,), (SHARED, POLLS)])
async def test_restart_changes_nothing(new, parts):
    host = await new(*parts)
    await host.sign("a")
    before = host.custody, host.path.read_bytes()
    assert await host.start() == Start(None, False)
    assert (host.custody, host.path.read_bytes()) == before


async def test_very_store_takes_in_a_copied_journal(host):
    await host.sign("a")
    host.lose_markers(host.public)
    assert await host.start() == Start(host.journal, False)
    assert (host.fence, host.custody.shared) == (Open(), False)


async def test_very_journal_of_an_earlier_run_is_read_again(host):
    host.lose_store()
    await host.start()
    assert await host.start() == Start(host.journal, False)


@pytest.mark.parametrize("brought", [True, False])
async def test_journal_one_batch_ahead_shows_a_rollback_unless_it_is_a_proposal_that_was_pulled(new, brought):
    host = await new(POLLS, GIT)
    await host.sign("a")
    host.path.write_bytes((await host.signer.propose()).content)
    if brought:
        host.lose_markers(host.public)
    await host.open().custodian.start()
    assert host.custody.is_original == brought


@pytest.mark.parametrize("mishap", ["lost", "copied", "restored", "restored, marker and all"])
async def test_very_journal_makes_any_store_the_original(host, mishap):
    await host.sign("a")
    old, run, marker = host.backup(), host.custody.run, Marker(host.state).read()
    await host.sign("aa")
    if mishap == "lost":
        host.lose_store()
    elif mishap == "copied":
        host.lose_markers(host.state)
    else:
        host.db = old
    if "marker" in mishap:
        Marker(host.state).move(marker)
    assert (await host.start()).complete
    assert (host.fence, host.mark(), host.tx.chains.adopted(ORIGIN)) == (Open(), stamped("aa"), 2)
    assert host.custody.run != run
    await host.sign("aaa")
    assert await host.start() == Start(None, False)
    assert (host.fence, host.journal.position) == (Open(), host.custody.position)


@pytest.mark.parametrize("flaw", ["copy", "damaged", "shared", "older", "gone"])
async def test_journal_that_may_lack_a_signature_settles_nothing(host, flaw):
    await host.change(shared=flaw == "shared")
    await host.sign("a")
    old, content, marker = host.backup(), host.path.read_bytes(), Marker(host.public).read()
    await host.sign("aa")
    host.db = old
    if flaw == "copy":
        host.lose_markers(host.public)
    elif flaw == "damaged":
        host.path.write_bytes(b"junk\n" + host.path.read_bytes())
    elif flaw == "older":
        host.path.write_bytes(content)
        Marker(host.public).move(marker)
    elif flaw == "gone":
        host.path.unlink()
    for _ in range(2):
        assert not (await host.start()).complete
        assert (type(host.fence), host.custody.provenance) == (Stopped, COPY)


@pytest.mark.parametrize(
    ("ahead", "digest", "complete"), [(0, "ab", True), (1, "ab", False), (1, "", True), (1, None, True)]
)
async def test_store_marker_that_has_seen_a_later_journal_shows_this_one_to_be_old(
    host, ahead, digest, complete
):
    await host.sign("a")
    seen = Marker(host.state).read()
    Marker(host.state).move(
        Named(Position("2e", seen.position.batch + ahead), seen.digest if digest is None else digest)
    )
    assert (await host.start()).complete == complete


async def test_journal_that_lacks_a_mark_of_the_store_settles_nothing(host):
    await host.offer(stamped("a"))
    await host.change(journaled=99)
    host.lose_markers(host.state)
    assert (await host.start()).complete
    assert host.custody.provenance is COPY
    await host.custodian.started(None)
    assert host.custody.provenance is COPY
    assert (await host.start()).complete  # though a marker now names this store
    assert host.custody.provenance is COPY


async def test_copy_holds_back_again_what_no_journal_has_shown(new):
    host = await new(POLLS, PUSHES)
    await host.sign(noted("a"), "a")
    before = host.custody
    await host.offer(stamped("aa"))
    await host.offer(stamped("a", LEDGER))
    await as_copy(host)
    assert (host.held(), host.latest(), host.tx.chains.get(ORIGIN).seq) == ([2, 3], [1], 1)
    assert (host.mark(), host.mark(LEDGER), host.mark(TLOG)) == (stamped("a"), None, noted("a"))
    assert (host.custody.journaled, host.custody.since) == (before.batch, before.batch + 2)
    await host.adopt()
    assert (host.held(), host.latest(), host.mark(LEDGER)) == ([], [2, 3], stamped("a", LEDGER))


@pytest.mark.parametrize(("stopped", "held"), [("", [1]), ("a twin", [])])
async def test_copy_without_a_journal_holds_back_all_unless_it_was_stopped(host, stopped, held):
    await host.offer(stamped("a"))
    await host.change(stopped=stopped, state_rev=-1)
    host.path.unlink()
    rev = host.tx.revisions.current
    await as_copy(host)
    assert (host.held(), host.latest(), bool(host.tx.chains.get(ORIGIN))) == (
        held,
        [1][len(held) :],
        not held,
    )
    assert host.custody.state_rev == (-1 if stopped else rev)


async def test_copy_that_starts_again_keeps_what_it_has_taken_in(new):
    host, twin = await new(), await new()
    await as_copy(host)
    before = host.custody
    await twin.sign("a")
    await host.take(lines=twin.signed_lines())
    await host.start()
    assert (host.mark(), host.held(), host.custody.state_rev) == (stamped("a"), [], before.state_rev)


async def test_copy_keeps_a_mark_for_a_log_whose_old_heads_were_dropped(new):
    host = await new(PUSHES)
    for size in range(1, FEWEST_KEPT + 1):
        await host.offer(noted("a" * size))
    await as_copy(host)
    assert host.mark(TLOG) == noted("a")


async def test_copy_holds_back_nothing_that_the_journal_beside_it_shows(host):
    released = await host.sign("a")
    host.lose_markers()
    await host.open().custodian.start()
    assert (host.held(), host.custody.journaled) == ([], released.position.batch)


async def test_restored_store_has_journaled_no_more_than_it_holds(host):
    old = host.backup()
    await host.sign("a")
    host.db = old
    await host.open().custodian.start()
    assert host.custody.journaled == host.custody.batch


@pytest.mark.parametrize(
    ("restarted", "copied_journal", "very"), [(True, False, True), (False, True, True), (True, True, False)]
)
async def test_database_that_restarted_is_believed_only_beside_the_very_journal(
    new, restarted, copied_journal, very
):
    host = await new(SHARED, POLLS)
    await host.sign("a")
    run, host.db.restarted = host.custody.run, restarted
    if copied_journal:
        host.lose_markers(host.public)
    await host.start()
    assert (host.custody.run == run, host.db.restarted, host.custody.shared) == (very, False, copied_journal)


@pytest.mark.parametrize(("away", "settled"), [(2 * HOUR - 60, True), (2 * HOUR, False)])
async def test_restored_database_is_settled_only_by_a_journal_in_recent_use(new, away, settled):
    host = await new(SHARED, POLLS)
    await host.sign("a")
    os.utime(host.public / ".marker", (0, time.time() - away))
    host.db.copied = True
    await host.start()
    assert (host.custody.is_original, host.db.copied) == (settled, False)
    assert not settled or host.journal.position.run == host.custody.run


async def test_second_node_on_a_database_makes_it_shared(new):
    host, second = await new(SHARED, POLLS), await new(SHARED, POLLS)
    batch, second.db = host.custody.batch, host.db
    await second.open().custodian.start()
    assert (host.custody.shared, host.custody.batch) == (True, batch + 1)


async def test_new_database_is_not_shared(new):
    assert not (await new(SHARED, POLLS)).custody.shared


@pytest.mark.parametrize(("copied", "restarted"), [(False, False), (True, True)])
async def test_running_node_confirms_a_restart_of_the_database_but_never_a_copy(new, copied, restarted):
    host = await new(SHARED, POLLS)
    host.db.copied, host.db.restarted = copied, True
    await host.do(host.signer.keep_up)
    assert (host.db.copied, host.db.restarted) == (copied, restarted)


async def test_database_that_was_replaced_during_adoption_is_not_adopted(new):
    host = await new(SHARED, POLLS)
    host.db.copied = True
    with pytest.raises(LocalError, match="replaced meanwhile"):
        await host.adopt()


@pytest.mark.parametrize("stopped", ["", "a twin"])
async def test_node_that_leaves_a_database_stops(new, stopped):
    host = await new(SHARED, POLLS)
    await host.change(stopped=stopped)
    await host.start(POLLS)
    assert (stopped or "left a PostgreSQL database") in host.custody.stopped


async def test_store_that_moved_to_a_database_loses_its_marker(host):
    shutil.rmtree(host.public)
    await host.start(SHARED, POLLS)
    assert not Marker(host.state).exists()


@pytest.mark.parametrize("moved", ["state", "public"])
async def test_folder_that_the_configuration_leaves_loses_its_marker(host, moved):
    await host.start(f'{moved}_dir = "new"\n', POLLS)
    assert (Marker(host.folder / moved).exists(), host.fence) == (False, Open())


async def test_copy_unmarks_the_folder_that_it_left_only_when_adopted(host):
    shutil.copytree(host.folder, copy := host.folder.with_name("copy"))
    original, host.folder = host.folder, copy
    await host.start()
    assert all(Marker(original / name).read() for name in ("state", "public"))
    await host.adopt()
    assert not any(Marker(original / name).exists() for name in ("state", "public"))


@pytest.mark.parametrize("step", ["write_atomic", "JournalFile.mark"])
async def test_marker_vouches_for_the_journal_on_either_side_of_a_runs_first_write(host, monkeypatch, step):
    def crash(*_):
        raise OSError("crashed")

    host.lose_store()
    await host.start()
    with monkeypatch.context() as patch:
        patch.setattr(f"witness.signer.journalfile.{step}", crash)
        assert not (await host.sign("a")).is_level
    host.lose_store()
    assert (await host.start()).complete


async def upgraded(new, *parts, **options):
    """As the schema's step leaves a store of the first release."""
    host = await new(*parts, **options)

    async def age():
        await host.change(provenance=Provenance.UPGRADED, run="", reach=Reach.NONE, key=str(KEY.public_key))
        for sql in ("DELETE FROM chains", "UPDATE custody SET batch = 0", "UPDATE marks SET batch = 0"):
            host.db.change(sql)
        host.db.change("UPDATE lines SET batch = 0 WHERE batch < 99")
        shutil.rmtree(host.public)
        shutil.rmtree(host.state)
        return await host.open().custodian.start()

    return host, age


async def test_store_of_the_first_release_is_believed_once(new):
    host, age = await upgraded(new, POLLS, GIT, identity=Rotating())
    await host.sign("a")
    await host.publish()
    host.clock.advance(DAY)
    await host.sign("aa")
    await age()
    assert (host.custody.reach, host.custody.key, len(host.custody.run)) == (
        Reach.DIRECT,
        str(KEY.public_key),
        16,
    )
    assert ([mark.seq for mark in host.tx.chains.after(-1)], host.tx.chains.after(0)) == ([1], [])
    assert host.custody.state_rev == host.tx.revisions.current
    await host.custodian.started(None)
    await host.signer.release()
    assert (host.custody.provenance, host.journal.claims) == (
        ORIGINAL,
        [stamped("a"), host.tx.chains.get(ORIGIN)],
    )


@pytest.mark.parametrize("did", ["nothing", "held a line", "cosigned", "noted the key"])
async def test_upgrade_finds_out_whether_and_with_which_key_the_store_signed(new, did):
    host, age = await upgraded(new, POLLS, PUSHES, GIT, identity=Rotating())
    if did == "held a line":
        await host.sign("a")
    elif did == "cosigned":
        await host.offer(noted("a"), pushed=True)
    elif did == "noted the key":
        await host.do(lambda tx: tx.values.set(f"has-cosigned/{NEXT_KEY.public_key}", True))
    await age()
    assert host.custody.reach is (Reach.NONE if did in ("nothing", "held a line") else Reach.DIRECT)
    assert host.custody.key == str((NEXT_KEY if did == "noted the key" else KEY).public_key)
    assert host.tx.values.under("has-cosigned/") == {}


@pytest.mark.parametrize("left", ["journal", "marker"])
async def test_store_of_the_first_release_is_a_copy_beside_the_traces_of_a_later_one(host, left):
    await host.change(provenance=Provenance.UPGRADED, run="")
    shutil.rmtree(host.state if left == "journal" else host.public)
    await host.open().custodian.start()
    assert host.custody.provenance is COPY


async def test_database_of_the_first_release_is_believed_and_not_shared(new):
    host, age = await upgraded(new, SHARED, POLLS)
    await age()
    assert (host.custody.provenance, host.custody.shared) == (Provenance.UPGRADED, False)


async def test_held_lines_are_released_once_no_publisher_comes_first(new):
    host = await new(POLLS, PUSHES, GIT)
    await host.sign("a", noted("a"))
    await host.signer.propose()
    await host.start()
    assert (host.held(), host.custody.pending) == ([1], True)
    await host.change(remote=REMOTE)
    await host.start(WATCH_ONLY, POLLS)
    assert host.held() == [1]
    await host.change(remote="", stopped="a twin")
    await host.start(POLLS)
    assert host.held() == [1]
    await host.adopt()
    assert (host.held(), host.mark(TLOG), host.journal.pending) == ([], noted("a"), False)


@pytest.mark.parametrize(
    ("before", "parts", "after"),
    [
        (Reach.GIT, (POLLS,), Reach.DIRECT),
        (Reach.DIRECT, (POLLS, GIT), Reach.GIT),
        (Reach.DIRECT, (WATCH_ONLY, POLLS), Reach.DIRECT),
        (Reach.NONE, (PUSHES,), Reach.DIRECT),
        (Reach.NONE, (POLLS,), Reach.NONE),
    ],
)
async def test_journal_says_how_signatures_will_leave_from_the_start(host, before, parts, after):
    await host.change(reach=before)
    await host.start(*parts)
    assert host.custody.reach is after
    assert before is after or host.journal.reach is after


async def test_line_that_is_released_at_a_start_counts_as_a_signature(new):
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.start(POLLS)
    assert host.journal.reach is Reach.DIRECT


async def test_stopped_node_keeps_its_reach(host):
    await host.change(stopped="a twin")
    await host.start(PUSHES)
    assert host.custody.reach is Reach.NONE


async def test_journal_is_read_again_only_if_somebody_else_has_changed_it_or_the_store(new):
    host, twin = await new(), await new()
    await host.start()
    unread = host.custodian.unread_journal
    await host.sign("a")
    old = host.backup()
    os.utime(host.path, (0, 0))
    assert await unread() is None
    await twin.sign("b")
    ours = host.path.read_bytes()
    for release in (False, True):
        host.path.write_bytes(twin.path.read_bytes())
        os.utime(host.path, (1, 1 + release))
        if release:
            await host.signer.release()
        assert [await unread(), await unread()] == [twin.journal, None]
    await host.change(run="2e")
    assert [await unread(), await unread()] == [twin.journal, None]
    host.path.write_bytes(ours)
    host.db = old
    await host.open().custodian.start()
    await host.change(batch=0)
    assert await host.custodian.unread_journal() is None
    os.utime(host.path, (3, 3))
    assert await host.custodian.unread_journal() == host.journal
    await host.change(run="3d", batch=99)
    assert await host.custodian.unread_journal() == host.journal


@pytest.fixture
async def runner(new):
    """A copy that waits for its git remote."""
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.publish()
    for table in ("marks", "chains"):  # as after an upgrade
        host.db.change(f"UPDATE {table} SET batch = 0")
    assert not host.custodian.awaits_remote(host.tx)
    await as_copy(host)
    assert (host.custodian.awaits_remote(host.tx), host.fence) == (True, Provisional())
    return host


async def yes():
    return True


async def no():
    return False


async def never():
    pytest.fail("the remote was asked for its default branch")


@pytest.mark.parametrize(
    ("named", "is_default"), [("", yes), (REMOTE, never), (REMOTE.replace("origin", "renamed"), None)]
)
async def test_remote_that_holds_all_settles_a_copy(runner, named, is_default):
    await runner.change(remote="old 0b refs/heads/main /")
    await runner.custodian.consulted(replace(runner.journal, remote=named), REMOTE, is_default)
    assert (runner.custody.is_original, runner.custody.remote) == (True, REMOTE)
    assert (await runner.signer.release()).is_level
    assert runner.journal.remote == REMOTE
    await runner.custodian.consulted(runner.journal, REMOTE, never)
    await runner.custodian.consulted(replace(runner.journal, remote=""), REMOTE, never)
    assert runner.custody.is_original


@pytest.mark.parametrize(
    ("change", "is_default", "why"),
    [
        (None, never, "origin holds no record"),
        ({}, no, "set `branch`"),
        ({}, None, "set `branch`"),
        ({"remote": REMOTE.replace("0a", "0b")}, never, "is not the repository"),
        ({"marks": {}}, yes, "lacks signatures"),
        ({"chains": {}}, yes, "lacks signatures"),
    ],
)
async def test_remote_that_may_lack_a_signature_stops_a_copy(runner, change, is_default, why):
    await runner.custodian.consulted(
        None if change is None else replace(runner.journal, **change), REMOTE, is_default
    )
    assert why in runner.custody.stopped
    assert (runner.custody.provenance, runner.custody.remote) == (COPY, "")


async def test_copy_that_is_stopped_while_its_remote_is_asked_stays_so(runner):
    async def meanwhile():
        await runner.change(stopped="a twin")
        return True

    await runner.custodian.consulted(runner.journal, REMOTE, meanwhile)
    assert (runner.custody.provenance, runner.custody.stopped) == (COPY, "a twin")


@pytest.mark.parametrize(
    ("parts", "whole", "fence"),
    [
        ((PUSHES, POLLS, GIT), True, Provisional),
        ((PUSHES, POLLS, GIT), False, Stopped),
        ((POLLS,), True, Stopped),
    ],
)
async def test_lost_store_waits_for_the_remote_if_a_push_was_under_way(new, parts, whole, fence):
    host = await new(PUSHES, POLLS, GIT)
    await host.sign("a")
    proposal = await host.signer.propose()
    host.lose_store()
    begun = await host.open(*parts).custodian.start()
    await host.take(journal=begun.journal)
    await host.take(heads=[] if whole else [LogState(noted("a"), None, 0)])
    await host.custodian.started(begun.journal)
    assert (type(host.fence), host.custody.provenance, host.custody.pending) == (
        fence,
        COPY,
        fence is Provisional,
    )
    await host.take(journal=proposal.journal)
    await host.custodian.consulted(proposal.journal, REMOTE, yes)
    assert (host.custody.is_original, host.custody.remote) == (fence is Provisional, "")


@pytest.mark.parametrize("news", ["a cosignature at a peer", "a twin's journal", "a copied journal"])
async def test_copy_that_waits_for_its_push_is_stopped_by_any_other_news(new, news):
    host = await new(PUSHES, POLLS, GIT)
    await host.sign("a")
    remote = (await host.signer.propose()).journal
    host.lose_store()
    await host.start()
    if news == "a cosignature at a peer":
        await host.take(heads=[LogState(noted("aa"), None, 0)])
    elif news == "a twin's journal":
        remote = replace(remote, position=Position("2e", remote.position.batch))
    else:
        host.lose_markers(host.public)
    await host.take(journal=remote)
    await host.custodian.consulted(remote, REMOTE, yes)
    assert "may have signed elsewhere" in host.fence.why


@pytest.mark.parametrize(("markers", "fence"), [("kept", Provisional), ("lost", Stopped)])
async def test_copy_that_took_in_the_push_and_crashed_waits_on_beside_the_very_journal(new, markers, fence):
    host = await new(PUSHES, POLLS, GIT)
    await host.sign("a")
    proposal = await host.signer.propose()
    host.lose_store()
    await host.start()
    await host.take(journal=proposal.journal)
    if markers == "lost":
        host.lose_markers(host.public)
    await host.open().custodian.start()
    await host.start()
    assert (type(host.fence), host.mark()) == (fence, stamped("a"))


async def test_copy_that_its_remote_can_settle_anyway_is_not_excused_from_the_check(new):
    host = await new(POLLS, GIT)
    await host.sign("a")
    await host.signer.propose()
    host.lose_markers(host.state)
    await host.start()
    assert (host.custodian.awaits_remote(host.tx), host.custody.pending) == (True, False)


async def test_remote_is_on_record_until_it_has_heard_that_signatures_leave_without_it(new):
    host = await new(POLLS, GIT)
    await host.custodian.consulted(None, REMOTE, None)
    await host.do(lambda tx: host.custodian.sent(Reach.GIT, tx))
    await host.change(stopped="a twin")
    await host.do(lambda tx: host.custodian.sent(Reach.DIRECT, tx))
    await host.adopt()
    assert host.journal.remote == REMOTE
    await host.do(lambda tx: host.custodian.sent(Reach.DIRECT, tx))
    assert host.custody.remote == ""


async def test_change_of_remote_stops_the_node_until_the_operator_has_left_the_old_one(new):
    host, other = await new(POLLS, GIT), "origin 0b refs/heads/main /"
    for remote in (REMOTE, other):
        await host.custodian.consulted(None, remote, None)
    assert "origin/main led" in host.custody.stopped
    assert "Delete public/journal.jsonl" in host.custody.stopped
    await host.adopt(leaves_remote=True)
    assert (host.custody.is_original, host.custody.remote) == (True, "")


async def test_two_hours_are_too_long_an_absence_from_a_database(new):
    host = await new(SHARED, POLLS)
    found = Records.read(JournalFile(host.config), [KEY.public_key])
    assert [replace(found, idle=idle).holds_all(host.journal) for idle in (7199.9, 7200)] == [True, False]


async def test_chain_from_before_the_first_batch_counts_as_a_signature(host):
    await host.do(lambda tx: tx.chains.set(ChainMark(ORIGIN, 1, "ab"), 0))
    await host.start()
    assert host.custody.reach is Reach.DIRECT


async def test_upgraded_store_that_another_process_finds_to_be_a_copy_stays_one(host):
    async def meanwhile(work):
        await host.change(provenance=COPY)
        return work()

    await host.change(provenance=Provenance.UPGRADED)
    host.blocking = meanwhile
    await host.open().custodian.started(None)
    assert host.custody.provenance is COPY


async def test_copy_that_another_process_settles_meanwhile_keeps_its_pending_push(new, monkeypatch):
    host = await new(POLLS, GIT)
    await as_copy(host)
    read = host.store.read

    async def then_settled(work):
        found = await read(work)
        await host.change(provenance=ORIGINAL, pending=True)
        return found

    monkeypatch.setattr(host.store, "read", then_settled)
    await host.custodian.started(None)
    assert host.custody.pending


async def test_lost_store_with_no_push_under_way_has_none_pending(new):
    host = await new(PUSHES, POLLS, GIT)
    host.lose_store()
    await host.start()
    assert (host.custody.is_original, host.custody.pending) == (True, False)


async def test_waiting_copy_is_settled_under_the_journals_lock_and_then_names_its_own_run(new):
    host, held = await new(PUSHES, POLLS, GIT), []

    async def blocking(work):
        try:
            with locked(host.state / "journal.lock", wait=False):
                held.append(False)
        except BlockingIOError:
            held.append(True)
        return work()

    remote = host.journal
    await host.sign("a")
    await host.signer.propose()
    host.lose_store()
    host.blocking = blocking
    await host.start()
    held.clear()
    await host.custodian.consulted(remote, REMOTE, yes)
    await host.signer.release()
    assert (held[0], host.custody.is_original, host.journal.position) == (True, True, host.custody.position)


async def test_rebuilt_store_keeps_the_journal_until_something_outdates_it(host):
    before = host.journal.position
    host.lose_store()
    await host.start()
    assert host.journal.position == before
    await host.do(lambda tx: tx.outdate_copies())
    await host.signer.release()
    assert host.journal.position == host.custody.position != before
