"""Telling the very store from one whose batches have the same numbers as the journal's."""

import pytest

from tests.signer.host import LEDGER, LOG, NOTES, ORIGIN, TLOG, noted, stamped
from witness.core.custody import Provenance
from witness.core.head import LogId
from witness.signer.custodian import Start
from witness.signer.fence import Open


@pytest.mark.parametrize("never_left", [["b"], ["b", "bb"], ["aa", "aaa"]])
@pytest.mark.parametrize("pushed", [False, True])
async def test_store_with_batches_that_never_left_does_not_pass_for_one_that_reused_their_numbers(
    new, never_left, pushed
):
    """It crashes and is put aside. A backup that lacks only those batches goes on, and then it is put back."""
    host, log = await new(NOTES), TLOG if pushed else LOG
    form = noted if pushed else stamped
    level = host.backup()
    for history in never_left:
        await host.offer(form(history, log))
    crashed, host.db = host.backup(), level
    await host.start()
    await host.sign(form("c", log))
    host.db = crashed
    await host.start()
    assert (host.fence, host.last(log), host.mark(log)) == (Open(), form("c", log), form("c", log))
    assert [line.root for line in host.lines()] == []  # the day files would bring the one that left


@pytest.mark.parametrize("more", [[], ["aa"]])
async def test_store_that_crashed_before_a_release_is_still_the_very_one(host, more):
    await host.sign("a")
    for history in more:
        await host.offer(stamped(history))
    if not more:
        await host.do(lambda tx: tx.heads.forget(stamped("a")))  # its mark will do
    await host.change(journaled=0)  # as if another process had released it
    run = host.custody.run
    assert (await host.start(), host.custody.run) == (Start(None, False), run)


async def test_store_that_lacks_the_line_of_a_batch_is_not_the_very_one(host):
    await host.sign("a")
    await host.offer(stamped("aa"))
    await host.change(journaled=0)
    await host.lose(1)
    assert (await host.start()).complete


async def test_only_batches_that_the_store_has_not_seen_journaled_are_compared(host):
    await host.sign("a")
    await host.offer(stamped("aa"))
    await host.lose(1)
    assert await host.start() == Start(None, False)


async def test_journal_of_another_run_says_nothing_of_the_stores_batches(host, new):
    twin = await new()
    await host.offer(stamped("a"))
    await twin.sign("b")
    host.path.write_bytes(twin.path.read_bytes())
    run = host.custody.run
    await host.open().custodian.start()
    assert (host.custody.provenance, host.custody.run) == (Provenance.ORIGINAL, run)


async def test_scan_gives_the_records_between_two_batches(host):
    batches = []
    for log in (LOG, LEDGER, LogId(ORIGIN, "third")):
        await host.sign(stamped("a", log))
        batches.append(host.custody.batch)
    assert [*host.scan.between(*batches[:2]).marks] == [LEDGER]
    assert host.scan.between(batches[2], batches[2]) is None
