"""Which key signs, when one is given up, and signers that are bound to a purpose."""

from dataclasses import replace

import pytest

from tests.signer.host import DAY, KEY, NEXT_KEY, POLLS, PUSHES, START, TLOG, Rotating, noted, stamped
from tests.sim.nodes import key_of
from witness.core.errors import LocalError
from witness.keys import Identity
from witness.signer import keys
from witness.signer.keys import Purpose

BOTH = [KEY.public_key, NEXT_KEY.public_key]
BEGINNINGS = {
    Purpose.GOSSIP: b"witness-node.gossip.v1:",
    Purpose.WEBHOOK: b"witness-node-webhook-v1_",
    Purpose.STATE: b"witness-node.state.v2:",
}


@pytest.mark.parametrize("purpose", Purpose)
async def test_bound_signer_signs_only_its_own_kind_of_text(host, purpose):
    signer = (
        host.signer.for_state(host.tx) if purpose is Purpose.STATE else host.signer.bound_to(purpose, START)
    )
    own = BEGINNINGS[purpose] + b"{}"
    assert (signer.sign(own), signer.public_key) == (KEY.sign(own), KEY.public_key)
    for other in {*BEGINNINGS.values(), b"1f916.witness.v1:"} - {BEGINNINGS[purpose]}:
        with pytest.raises(ValueError, match="only for"):
            signer.sign(other + own)


async def test_store_of_another_key_is_refused(host):
    host.identity = Identity.of(NEXT_KEY)
    with pytest.raises(LocalError, match="belongs to the witness key"):
        await host.start()
    assert host.signer.vkeys(KEY.public_key) == []


@pytest.mark.parametrize("head", [stamped("a"), noted("a")])
async def test_key_is_given_up_at_the_first_signature_of_the_next(new, head):
    host = await new(POLLS, PUSHES, identity=Rotating())
    await host.sign(head)
    host.clock.advance(DAY)
    assert host.signer.counting_keys(host.tx) == BOTH
    assert host.signer.for_state(host.tx).public_key == NEXT_KEY.public_key
    await host.sign(head)
    assert (host.signer.counting_keys(host.tx), host.journal.key) == (BOTH[1:], BOTH[1])


async def test_new_keys_first_cosignature_of_an_old_mark_waits_for_the_journal(new):
    host = await new(PUSHES, identity=Rotating())
    before = await host.sign(noted("a"))
    assert before.text((await host.offer(noted("a"))).cosignatures)
    host.clock.advance(DAY)
    assert before.text((await host.offer(noted("a"))).cosignatures) is None
    assert before.text(host.signer.cosigned(host.tx, TLOG)) is None
    after = await host.signer.release()
    assert after.text((await host.offer(noted("a"))).cosignatures)


async def test_key_that_was_given_up_stays_so_when_the_clock_comes_back(new):
    host = await new(PUSHES, identity=Rotating())
    host.clock.advance(DAY)
    await host.sign(noted("a"))
    host.clock.jump(-DAY)
    before = await host.signer.release()
    assert before.text((await host.offer(noted("a"))).cosignatures)
    await host.sign(noted("aa"))
    assert (host.signer.counting_keys(host.tx), host.journal.key) == (BOTH[1:], BOTH[1])
    assert keys.for_records(Rotating(held=[KEY]), host.custody, START) is KEY


async def test_records_are_signed_by_the_oldest_key_that_counts_and_not_by_one_to_come(host):
    later = (NEXT_KEY, key_of("third"))
    custody = replace(host.custody, key=str(NEXT_KEY.public_key))
    assert keys.for_records(Rotating(held=later, later=later), custody, START) is NEXT_KEY
