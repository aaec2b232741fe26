"""One log under several origins."""

import pytest

from tests.signer.host import (
    ELSEWHERE,
    LEDGER,
    LOG,
    NOTES,
    ORIGIN,
    POLLS,
    PUSHES,
    TLOG,
    incident,
    noted,
    registry,
    stamped,
    tlog,
)
from witness.core.errors import LocalError
from witness.core.head import LogId
from witness.signer import origins
from witness.store.heads import Standing

TWIN, AS_TLOG = LogId(ELSEWHERE, "events"), LogId("registry.example/events")


async def halts(host, *incidents, log=LOG):
    for each in incidents:
        await host.do(lambda tx, each: tx.incidents.save(each), each)
    return {each.id for each in origins.halting(host.tx, host.pins, log)}


async def test_open_fork_halts_its_own_c2sp_log_alone(new):
    host = await new(PUSHES)
    forks = incident(TLOG, "open"), incident(TLOG, "closed", closed_at=1), incident(LOG, "other")
    assert await halts(host, *forks, log=TLOG) == {"open"}


async def test_open_fork_halts_its_registry_under_every_name(new):
    stranger = LogId("https://stranger.example", "events")
    host = await new(NOTES, registry(ELSEWHERE), registry(stranger.origin, "other"))
    await host.sign(stamped("b", stranger, "other"))
    halting = {"own": LEDGER, "whole": LogId(ORIGIN), "twin": TWIN, "noted": AS_TLOG}
    others = {
        "stranger": stranger,
        "log": TLOG,
        "near": LogId("registry.example.org/x"),
        "bare": LogId(ELSEWHERE),
    }
    forks = [incident(log, id) for id, log in (halting | others).items()]
    assert await halts(host, *forks, incident(LOG, "closed", closed_at=1)) == {*halting}


async def test_origin_that_left_the_configuration_is_known_by_its_last_head(new):
    host = await new(POLLS, registry(ELSEWHERE))
    await host.sign(stamped("a", TWIN), noted("a", LogId(ELSEWHERE, "noted")))
    forks = [incident(LogId(ELSEWHERE, name), name) for name in ("events", "noted", "unseen")]
    assert await halts(host.open(POLLS), *forks, incident(LogId("None/x"), "none")) == {"events"}
    assert origins.unlinked_namesakes(host.tx, host.pins, stamped("aa")) == [stamped("a", TWIN)]


async def test_logs_of_one_name_under_two_keys_are_two_logs(new):
    host = await new(POLLS, registry(ELSEWHERE, "other"))
    await host.sign(stamped("b", TWIN, "other"), "a")
    assert origins.namesakes(host.tx, host.pins, stamped("a")) == []
    assert origins.namesakes(host.tx, host.pins, stamped("b", TWIN, "other")) == []


@pytest.mark.parametrize("configured", [ORIGIN, ELSEWHERE, "https://neither.example"])
async def test_namesakes_of_a_recorded_head_need_one_pinned_origin(new, configured):
    host = await new(POLLS, registry(ELSEWHERE))
    await host.sign("a")
    await host.offer(stamped("a", TWIN))
    found = origins.namesakes(host.tx, host.open(registry(configured)).pins, stamped("aa"))
    assert found == ([] if "neither" in configured else [TWIN])


async def test_origin_that_was_signed_as_a_registrys_is_not_signed_afresh(new):
    host = await new(NOTES, PUSHES)
    await host.sign("a", "aa", noted("a"))
    assert [*host.tx.values.under("noted/")] == [AS_TLOG.origin]
    with pytest.raises(LocalError, match="note_name again"):
        await host.open(tlog(AS_TLOG.origin)).offer(noted("b", AS_TLOG))


async def test_registry_that_was_a_c2sp_log_must_link_its_head_with_that_one(new):
    host = await new(tlog(AS_TLOG.origin), PUSHES)
    await host.sign(noted("a", AS_TLOG), noted("a"))
    host.open(NOTES, registry(ELSEWHERE, "other"))
    assert [state.head for state in origins.cosigned_before(host.tx, host.pins)] == [noted("a", LOG)]
    for head in (noted("bb", LOG), stamped("bb")):
        with pytest.raises(LocalError, match="links that head"):
            await host.offer(head)
    await host.do(lambda tx: tx.heads.add(noted("a", LOG), Standing.SETTLED))
    assert origins.cosigned_before(host.tx, host.pins) == []
    await host.sign("aa")
    await host.do(lambda tx: tx.heads.forget(noted("a", LOG)))
    await host.sign("aaa")


async def test_c2sp_log_of_another_key_shares_only_the_name(new):
    host = await new(tlog(AS_TLOG.origin))
    await host.sign(noted("a", AS_TLOG))
    host.open(registry(key="other", note_name="registry.example"))
    assert origins.cosigned_before(host.tx, host.pins) == []
    await host.sign(stamped("b", key="other"))
    with pytest.raises(LocalError, match="links that head"):
        await host.offer(noted("bb", LOG, "other"))


async def test_head_is_linked_with_a_namesake_only_by_what_is_known_under_the_other_origin(new):
    host = await new(POLLS, registry(ELSEWHERE))
    await host.sign(stamped("aa", TWIN))
    await host.do(lambda tx: tx.heads.add(stamped("a"), Standing.SETTLED))
    assert origins.unlinked_namesakes(host.tx, host.pins, stamped("a")) == [stamped("aa", TWIN)]
    await host.do(lambda tx: tx.heads.add(stamped("a", TWIN), Standing.SETTLED))
    assert origins.unlinked_namesakes(host.tx, host.pins, stamped("a")) == []


async def test_log_is_neither_its_own_namesake_nor_a_former_note_of_a_registry_without_a_note_name(new):
    host = await new(registry(key="other"), tlog("None/events"))
    await host.sign(stamped("a", key="other"), noted("a", LogId("None/events")))
    host.db.change("DELETE FROM heads")
    assert origins.unlinked_namesakes(host.tx, host.pins, stamped("aa")) == []
    assert origins.cosigned_before(host.tx, host.pins) == []
