"""Each condition for a subtree's cosignature, alone."""

import pytest

from tests.signer.host import DAY, GIT, PUSHES, START, TLOG, WATCH_ONLY, Rotating, incident, noted
from tests.support.subtrees import root_of, subtree_proof
from witness.c2sp.note import SignedNote
from witness.c2sp.subtree import SignSubtree
from witness.core.errors import LocalError
from witness.core.merkle import leaf_hash
from witness.core.subtree import Subtree
from witness.signer.subtrees import Withheld
from witness.store.logs import LogState

BOTH = ("ed25519", "ml-dsa-44")


async def ask(host, history, proof=None):
    leaves = [leaf_hash(leaf.encode()) for leaf in history]
    note, proof = SignedNote.parse(noted(history).signed.text), proof or subtree_proof(0, 1, leaves)
    return await host.do(
        host.signer.cosign_subtree, SignSubtree(Subtree(0, 1, root_of(leaves[:1])), proof, note)
    )


@pytest.fixture
async def host(new):
    made = await new(PUSHES, GIT, identity=Rotating(cosign=BOTH))
    for history in ("a", "aa", "aaa"):
        await made.offer(noted(history), pushed=True)
    return made


async def test_subtree_of_any_head_up_to_the_mark_is_cosigned_by_ml_dsa_alone(host):
    for history in ("a", "aaa"):
        cosigned = await ask(host, history)
        [line] = (await host.signer.release()).text(cosigned).splitlines()
        assert line.startswith("— witness ")
        assert len(line) > 3000


async def test_subtree_of_another_head_is_withheld(host):
    await host.offer(noted("aaaa"))
    assert await ask(host, "aaaa") is Withheld.NOT_OURS
    assert await ask(host, "ab") is Withheld.NOT_OURS
    assert await ask(host, "aa", proof=(bytes(32),)) is Withheld.UNPROVEN
    host.db.change("DELETE FROM marks")
    assert await ask(host, "a") is Withheld.NOT_OURS
    host.db.change("DELETE FROM logs")
    assert await ask(host, "a") is Withheld.NOT_OURS


async def test_heads_before_a_step_without_proof_do_not_count(host):
    await host.take(heads=[LogState(noted("bbbb"), None, START)], expected=True)
    assert await ask(host, "aa") is Withheld.NOT_OURS
    assert (await ask(host, "bbbb")).position == host.custody.position


@pytest.mark.parametrize(
    "halt", [lambda tx: tx.incidents.save(incident(TLOG)), lambda tx: tx.logs.set_retired(TLOG, True)]
)
async def test_halted_log_gets_none(host, halt):
    await host.do(halt)
    assert await ask(host, "a") is Withheld.HALTED


async def test_node_that_may_not_or_cannot_cosign_gives_none(host):
    host.identity = Rotating()
    assert await ask(host.open(), "a") is Withheld.NO_KEY
    assert await ask(host.open(WATCH_ONLY, PUSHES), "a") is Withheld.FENCED
    await host.change(stopped="a twin")
    assert await ask(host.open(PUSHES), "a") is Withheld.FENCED


async def test_damaged_store_gives_none(host):
    host.db.change("UPDATE logs SET root = zeroblob(32)")
    with pytest.raises(LocalError, match="two records"):
        await ask(host, "a")


async def test_new_keys_first_subtree_waits_for_the_journal(host):
    before = await host.signer.release()
    host.clock.advance(DAY)
    assert before.text(await ask(host, "a")) is None
