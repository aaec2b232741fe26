"""What a line may claim after the node has gone on from a head with no proof."""

import pytest

from tests.signer.host import LEDGER, LOG, NOTES, ORIGIN, POLLS, START, WATCH_ONLY, noted, stamped, start_of
from witness.f916.lines import proved_from
from witness.signer.furthest import forget_old_link, last_linked, linked_from, needs_new_link
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.system.clock import day_of


async def step_to(host, head, after):
    await host.take(heads=[LogState(head, start_of(after), START)], expected=True)


async def lose_line(host, seq):
    host.spoil(seq)
    await host.do(lambda tx: host.signer.drop_damaged(ORIGIN, day_of(START), tx))


async def test_no_claim_starts_before_the_step_when_the_last_line_is_lost(new):
    host = await new(NOTES)
    await host.sign("a", "aa")
    await step_to(host, stamped("bbb"), "bb")
    await lose_line(host, 2)
    await host.sign("bbbb")
    assert proved_from(host.lines()[-1].fields) == start_of("bbb")


async def test_no_claim_starts_at_a_line_that_turns_up_after_the_step(new):
    host = await new(NOTES)
    await host.sign("a", "aa", noted("aaa", LOG))
    lost = host.signed_lines()[1:]
    await lose_line(host, 2)
    await step_to(host, noted("abbb", LOG), "abb")
    await host.take(lines=lost, expected=True)
    await host.sign("abbbb")
    assert proved_from(host.lines()[-1].fields) == start_of("abbb")


async def test_each_furthest_head_is_linked_again_once_after_each_step(new):
    host = await new(NOTES)
    await host.sign("a", "aa")
    await step_to(host, stamped("aaaa"), "aaa")
    assert (needs_new_link(host.tx, LOG), host.tx.heads.standing(stamped("a")).ours) == (False, True)
    await lose_line(host, 2)
    assert (needs_new_link(host.tx, LOG), needs_new_link(host.tx, LEDGER)) == (True, False)
    await host.do(forget_old_link, LOG)
    assert host.signer.lines.unlinked(host.tx, LOG) == stamped("a")

    await host.do(lambda tx: tx.heads.add(stamped("a"), Standing.SETTLED))
    await host.do(forget_old_link, LOG)
    assert last_linked(host.tx, stamped("aaaaa")) == stamped("a")
    await step_to(host, stamped("bbbbbb"), "bbbbb")
    assert host.signer.lines.unlinked(host.tx, LOG) == stamped("a")


async def test_second_step_before_any_link_leaves_the_head_unlinked(new):
    host = await new(NOTES)
    await host.sign("a")
    await step_to(host, stamped("bbb"), "bb")
    await step_to(host, stamped("ccccc"), "cccc")
    assert host.signer.lines.unlinked(host.tx, LOG) == stamped("a")


async def test_line_of_the_step_itself_needs_no_link(new):
    host = await new(NOTES)
    await host.sign("a")
    await step_to(host, stamped("bbb"), "bb")
    await host.sign("bbb")
    assert last_linked(host.tx, stamped("bbbb")) == stamped("bbb")


@pytest.mark.parametrize("record", ["lines", "journal"])
async def test_steps_of_a_watcher_are_forgotten_with_its_marks(new, record):
    host, twin = await new(WATCH_ONLY, POLLS), await new()
    await host.sign("b")
    await step_to(host, stamped("bbb"), "bb")
    assert linked_from(host.tx, LOG) == 3
    await twin.sign("a")
    await host.take(**{record: twin.signed_lines() if record == "lines" else twin.journal})
    assert (host.mark(), linked_from(host.tx, LOG)) == (stamped("a"), 0)
