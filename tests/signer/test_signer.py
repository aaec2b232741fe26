"""From an offered head to a mark and a signature."""

from dataclasses import replace

import pytest

from tests.signer.host import (
    COMMAND,
    ELSEWHERE,
    GIT,
    KEY,
    LOG,
    NOTES,
    POLLS,
    PUBLISH_FIRST,
    PUSHES,
    REMOTE,
    START,
    TLOG,
    WATCH_ONLY,
    Host,
    incident,
    link,
    noted,
    registry,
    stamped,
    start_of,
)
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.core.custody import Provenance, Reach
from witness.core.errors import LocalError
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.core.judge import Behind, Forks, Unproven
from witness.keys import Identity
from witness.signer.fence import Setup
from witness.signer.rule import Halted, Unlinked
from witness.signer.signer import Accepted, Raced
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.questions import REGISTRY, Question


@pytest.mark.parametrize(
    ("parts", "true"),
    [
        ((POLLS,), "signs"),
        ((PUSHES,), "signs cosigns"),
        ((WATCH_ONLY, PUSHES), ""),
        ((POLLS, GIT, COMMAND), "signs git commands"),
        ((PUBLISH_FIRST, NOTES, COMMAND), "signs commands publish_first"),
        ((PUBLISH_FIRST, POLLS), "signs"),
    ],
)
def test_setup_follows_the_configuration(tmp_path, parts, true):
    flags = {name: name in true.split() for name in Setup.__slots__}
    assert Host(tmp_path, parts).open().signer.setup == Setup(**flags)


async def test_each_head_that_extends_the_last_gets_a_mark_and_a_line(host):
    told = []
    host.signer.on_line = lambda: told.append(host.seqs())
    assert await host.offer(stamped("a")) == Accepted(LogState(stamped("a"), None, START), True, True)
    second = LogState(stamped("aab"), start_of("a"), START)
    assert await host.offer(stamped("aab")) == Accepted(second, True, True)
    assert host.tx.marks.get(LOG) == host.tx.logs.get(LOG) == second
    assert host.tx.heads.standing(stamped("aab")) is Standing.SIGNED
    assert [line.fields["consistency"] for line in host.lines()] == ["first observation", "verified from 1"]
    assert (told, host.held(), host.custody.reach) == ([[1], [1, 2]], [], Reach.DIRECT)


async def test_repeat_changes_nothing(host):
    await host.sign("a", "aa")
    before = host.tx.logs.get(LOG), host.custody, host.tx.revisions.current
    host.clock.advance(5)
    assert await host.offer(stamped("aa")) == Accepted(before[0], False, True)
    assert (host.tx.logs.get(LOG), host.custody, host.tx.revisions.current) == before


async def test_refused_head_changes_nothing(host):
    await host.sign("aaa")
    before = host.custody
    assert await host.offer(stamped("aa")) == Behind()
    assert await host.offer(stamped("aaaa"), proof=None) == Unproven()
    assert isinstance(await host.offer(stamped("aabb")), Forks)
    assert await host.offer(stamped("aaaa"), halted=True) == Halted()
    await host.do(lambda tx: tx.logs.set_retired(LOG, True))
    assert await host.offer(stamped("aaaa")) == Halted()
    assert (host.last(), host.mark(), host.seqs(), host.custody) == (
        stamped("aaa"),
        stamped("aaa"),
        [1],
        before,
    )


@pytest.mark.parametrize("offered", ["a", "ab"])
@pytest.mark.parametrize("meanwhile", ["moved", "retired"])
async def test_ruling_on_a_last_head_that_no_longer_stands_signs_nothing(host, offered, meanwhile):
    await host.sign("a")
    stale = host.tx.logs.get(LOG)
    await (host.sign("aa") if meanwhile == "moved" else host.do(lambda tx: tx.logs.set_retired(LOG, True)))
    before = host.last(), host.mark(), host.seqs()
    assert await host.offer(stamped(offered), last=stale) == Raced()
    assert await host.offer(stamped(offered), last=None) == Raced()
    assert (host.last(), host.mark(), host.seqs()) == before


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE logs SET root = zeroblob(32)",
        "UPDATE logs SET size = 9",
        "DELETE FROM logs",
        "UPDATE marks SET size = 9",
        "UPDATE marks SET root = zeroblob(32)",
    ],
)
async def test_last_head_that_disagrees_with_its_mark_decides_nothing(host, damage):
    await host.sign("aa")
    host.db.change(damage)
    with pytest.raises(LocalError, match="two records"):
        await host.offer(stamped("aa"), proof=None)


@pytest.mark.parametrize(
    ("stored", "repeat", "replaced"),
    [
        (noted("a", LOG), stamped("a"), True),
        (stamped("a"), noted("a", LOG), False),
        (noted("a", LOG), noted("a", LOG, extensions=("more",)), False),
        (stamped("a"), stamped("a", at=1), False),
        (stamped("a", key="former"), stamped("a"), True),
        (stamped("a", key="former"), stamped("a", key="former"), False),
    ],
)
async def test_repeat_replaces_a_signature_only_with_a_more_useful_one(new, stored, repeat, replaced):
    host = await new(NOTES)
    await host.sign(stored)
    changed = host.tx.logs.changed(0, 9)
    await host.sign(repeat)
    kept = (repeat if replaced else stored).signed
    assert (host.last().signed, host.tx.heads.at_size(LOG, 1)[0].signed) == (kept, kept)
    assert (host.tx.logs.changed(0, 9) != changed) == replaced


async def test_polled_prefix_of_a_pushed_head_gets_a_line(new):
    host = await new(NOTES)
    await host.sign(noted("aa", LOG), noted("aaaa", LOG))
    stale = host.tx.logs.get(LOG)
    assert await host.offer(noted("a", LOG)) == Behind()
    assert await host.offer(stamped("ab"), proof=None) == Unproven()
    assert host.lines() == []
    assert await host.offer(stamped("a")) == Behind()
    await host.do(lambda tx: tx.heads.add(stamped("a"), Standing.SETTLED))
    assert await host.offer(stamped("aa"), proof=None) == Unproven()
    await host.sign(noted("aaaaa", LOG))
    assert await host.offer(stamped("aaa"), last=stale) == Behind()
    assert [line.size for line in host.lines()] == [1, 2]
    assert host.mark() == noted("aaaaa", LOG)


async def test_prefix_of_a_polled_head_gets_no_line(new):
    host = await new(WATCH_ONLY, POLLS)
    await host.sign("aa")
    await host.start(POLLS)
    assert await host.offer(stamped("a")) == Behind()
    assert host.lines() == []


@pytest.mark.parametrize(("first", "second"), [("a", "aaa"), ("aaa", "a")])
async def test_head_is_linked_once_with_the_same_log_under_another_origin(new, first, second):
    host = await new(POLLS, registry(ELSEWHERE))
    other, head = stamped(first, LogId(ELSEWHERE, "events")), stamped(second)
    await host.sign(other)
    assert await host.offer(head) == Unlinked(replace(other, log=LOG))
    assert (await host.offer(head, links={other: link(other, head)})).grew
    larger = max(other, head, key=lambda each: each.size)
    assert host.tx.heads.standing(stamped("a", larger.log)) is Standing.SETTLED
    assert (await host.offer(head)).signed


async def test_stopped_node_accepts_and_vouches_for_nothing(new):
    host = await new(POLLS, PUSHES)
    await host.change(stopped="a twin")
    for head in (stamped("a"), noted("a")):
        assert await host.offer(head, pushed=True) == Accepted(LogState(head, None, START), True, False)
        assert (host.last(head.log), host.mark(head.log), host.lines()) == (head, None, [])


async def test_watcher_marks_what_it_sees_and_signs_nothing(new):
    host = await new(WATCH_ONLY, NOTES, PUSHES)
    for head in (stamped("a"), noted("a")):
        assert await host.offer(head) == Accepted(LogState(head, None, START), True, False)
        assert host.mark(head.log) == head
        assert host.signer.cosigned(host.tx, head.log) is None
    assert (host.lines(), host.custody.reach, host.tx.values.under("noted/")) == ([], Reach.NONE, {})


async def test_signing_node_notes_whose_origin_it_has_signed(new):
    host = await new(NOTES)
    await host.sign("a")
    assert host.tx.values.public() == {"noted/registry.example/events": [*LOG]}


async def test_no_line_for_an_origin_that_is_not_configured_or_before_an_upgrade_has_started(host):
    await host.sign(stamped("a", LogId(ELSEWHERE, "other")))
    await host.change(provenance=Provenance.UPGRADED)
    await host.sign("a")
    assert host.tx.lines.origins() == []


@pytest.mark.parametrize("extensions", [(), ("one", "two")])
async def test_pushed_note_is_cosigned_whole_and_journaled_with_its_commit(new, extensions):
    host = await new(PUSHES, identity=Identity.of(KEY, cosign=("ed25519", "ml-dsa-44")))
    head = noted("a", extensions=extensions)
    accepted = await host.offer(head, pushed=True)
    assert host.journal.claims == [head]
    released = await host.signer.release(accepted.cosignatures.position)
    note = head.signed.text + released.text(accepted.cosignatures)
    verified = SignedNote.parse(note).verify(map(VerifierKey.parse, host.signer.vkeys(KEY.public_key)))
    assert [each.time for each in verified] == [START // 1000] * 2
    assert released.text(host.signer.cosigned(host.tx, TLOG)) == note
    assert (accepted.grew, accepted.signed, host.lines()) == (True, True, [])
    assert "witness" not in repr(accepted.cosignatures)


async def test_polled_note_is_cosigned_and_waits_for_the_journal(new):
    host = await new(PUSHES)
    before = await host.signer.release()
    accepted = await host.offer(noted("a"))
    assert (before.text(accepted.cosignatures), host.journal.claims) == (None, [])
    assert (await host.signer.release()).text(accepted.cosignatures)


async def test_repeated_note_gets_a_fresh_cosignature_in_the_batch_that_it_had(new):
    host = await new(PUSHES, POLLS)
    released = await host.sign(noted("a"))
    host.clock.advance(60)
    again = await host.offer(noted("a"), pushed=True)
    await host.offer(stamped("a"))
    assert released.text(host.signer.cosigned(host.tx, TLOG)).endswith(released.text(again.cosignatures))


async def test_first_cosignature_waits_until_the_journal_says_that_the_key_signs(new):
    host = await new(PUSHES)
    await host.sign(noted("a"))
    await host.change(reach=Reach.NONE)
    before = await host.signer.release()
    again = await host.offer(noted("a"))
    assert (before.text(again.cosignatures), host.custody.reach) == (None, Reach.DIRECT)
    assert host.custody.journaled == before.position.batch


async def test_repeat_of_a_head_that_has_no_mark_gets_one(new):
    host = await new(PUSHES, GIT)
    await host.offer(noted("a"))
    accepted = await host.offer(noted("a"), pushed=True)
    assert (accepted.grew, host.mark(TLOG)) == (False, noted("a"))
    assert (await host.signer.release()).text(accepted.cosignatures)


async def test_push_gets_nothing_while_a_remote_still_speaks_for_the_key(new):
    host = await new(PUSHES, GIT)
    await host.change(remote=REMOTE)
    assert ((await host.offer(noted("a"), pushed=True)).cosignatures, host.mark(TLOG)) == (None, None)


async def test_polled_heads_are_held_until_the_publisher_has_them(new):
    host = await new(POLLS, PUSHES, GIT)
    assert (await host.offer(noted("a"))).cosignatures is None
    await host.sign("a")
    assert (host.held(), host.mark(), host.mark(TLOG)) == ([1], None, None)
    released = await host.publish()
    assert (host.held(), host.mark(), host.mark(TLOG)) == ([], stamped("a"), noted("a"))
    assert released.text(host.signer.cosigned(host.tx, TLOG)).startswith(
        noted("a").signed.text + "— witness "
    )
    assert host.signer.cosigned(host.tx, LOG) is None
    assert (host.custody.pending, host.custody.stopped, host.journal.pending) == (False, "", False)
    assert (await host.offer(noted("a"))).cosignatures


@pytest.mark.parametrize("meanwhile", ["stopped", "halted", "moved", "no cosigner"])
async def test_published_note_is_not_cosigned_if_that_is_no_longer_safe(new, meanwhile):
    host = await new(*[PUBLISH_FIRST] * (meanwhile == "no cosigner"), NOTES, GIT)
    await host.sign(noted("a", LOG))
    proposal = await host.signer.propose()
    if meanwhile == "stopped":
        await host.change(stopped="a twin")
    elif meanwhile == "halted":
        await host.do(lambda tx: tx.incidents.save(incident()))
    elif meanwhile == "moved":
        await host.take(heads=[LogState(noted("aa", LOG), start_of("a"), START)], expected=True)
    await host.change(reach=Reach.GIT)
    await host.do(host.signer.published, proposal)
    assert host.signer.cosigned(host.tx, LOG) is None
    assert host.custody.reach is Reach.GIT or meanwhile == "stopped"  # which takes the journal's


async def test_publication_of_marks_alone_is_no_signature(new):
    host = await new(PUBLISH_FIRST, NOTES, GIT)
    await host.sign(noted("a", LOG))
    await host.publish()
    assert host.custody.reach is Reach.NONE
    await host.sign("aa")
    await host.publish()
    assert host.custody.reach is Reach.GIT


async def test_polled_repeat_of_a_cosigned_head_keeps_its_note(new):
    host = await new(NOTES)
    await host.sign(noted("a", LOG), "a")
    assert host.signer.cosigned(host.tx, LOG)


async def test_line_records_how_far_the_journal_was(host):
    released = await host.sign("a")
    await host.do(host.signer.lines.suspect, incident(kind=Kind.ROLLBACK), None)
    assert host.custody.journaled == released.position.batch


@pytest.mark.parametrize("answer", [Standing.SETTLED, Standing.CONFLICTS])
async def test_no_line_follows_one_whose_head_is_not_linked_to_ours(host, answer):
    await host.sign("a")
    await host.take(heads=[LogState(stamped("aaa"), None, 0)], expected=True)
    await host.do(lambda tx: tx.questions.add(Question(stamped("a"), REGISTRY, False, 0)))
    assert ((await host.offer(stamped("aaaa"))).signed, host.seqs()) == (False, [1])
    await host.do(lambda tx: tx.heads.add(stamped("a"), answer))
    assert ((await host.offer(stamped("aaaa"))).signed, host.seqs()) == (True, [1, 2])


async def test_a_line_follows_one_whose_head_is_no_longer_kept(host):
    await host.sign("a")
    await host.take(heads=[LogState(stamped("aaa"), None, 0)], expected=True)
    assert host.tx.heads.at_size(LOG, 1) == []
    assert ((await host.offer(stamped("aaaa"))).signed, host.seqs()) == (True, [1, 2])


async def test_a_question_about_another_head_of_its_size_holds_no_line_back(host):
    await host.sign("a")
    await host.do(lambda tx: tx.questions.add(Question(stamped("b"), REGISTRY, False, 0)))
    assert ((await host.offer(stamped("aa"))).signed, host.seqs()) == (True, [1, 2])
