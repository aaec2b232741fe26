"""Batches and reloads, all at once."""

import asyncio
import random
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.sim.tlog import SimLog
from tests.sim.world import VirtualClock
from witness.c2sp.keys import VerifierKey
from witness.c2sp.note import SignedNote
from witness.store.sqlite import SqliteConnection
from witness.store.store import Store


async def test_failed_and_cancelled_writes_leave_their_neighbours_whole(tmp_path):
    path, dice = tmp_path / "witness.db", random.Random(1)
    stores = [Store(VirtualClock(), SqliteConnection(path), SqliteConnection(path)) for _ in range(2)]
    effects = []

    async def write(number):
        def work(tx):
            tx.values.set(f"n/{number}", count := tx.values.get("count", 0) + 1)
            tx.values.set("count", count, public=True)
            tx.after_commit(lambda: effects.append(str(number)))
            if number % 7 == 0:
                raise ValueError(number)
            return count

        await asyncio.sleep(dice.random())
        return await dice.choice(stores).write(work, brief=dice.random() < 0.9)

    tasks = [asyncio.create_task(write(number)) for number in range(2000)]
    for task in tasks[::5]:
        asyncio.get_running_loop().call_later(dice.random() * 2, task.cancel)
    results = await asyncio.gather(*tasks, return_exceptions=True)
    await stores[1].close()
    stored = await stores[0].write(lambda tx: tx.values.under("n/"))
    await stores[0].close()
    assert sorted(stored.values()) == [*range(1, len(stored) + 1)]
    assert sorted(effects) == sorted(stored)
    for number, result in enumerate(results):
        if not isinstance(result, asyncio.CancelledError):
            assert stored.get(str(number)) == (None if number % 7 == 0 else result)


def test_reloads_under_a_crowd_of_racing_branches_cosign_one_history(witnesses):
    logs = [SimLog(f"log{number}.example") for number in range(12)]
    node = witnesses.add(registry=None, more="".join(f'[[log]]\nvkey = "{log.vkey}"\n' for log in logs))
    keys = [VerifierKey.parse(vkey) for vkey in node("key", "show", "--json").json["vkeys"]]
    rounds, cosigned = 40, defaultdict(set)
    for log in logs:
        log.grow(3 * rounds + 3)
        for old in range(0, 3 * rounds, 3):
            log.fork(f"from {old}", at=old)
            log.grow(1, f"from {old}")

    def push(log, old, fork):
        request = log.request(old, old + 1, f"from {old}") if fork else log.request(old, old + 3)
        answer = node.post("/add-checkpoint", bytes(request))
        assert answer.status in (200, 409, 422), answer
        if answer.status == 200:
            assert len(SignedNote.parse(request.note + answer.body.decode()).verify(keys)) == 2
            cosigned[log.origin, old].add(fork)

    node.start()
    with ThreadPoolExecutor(36) as pool:
        for step in range(rounds):
            if step % 10 == 9:
                node.process.send_signal(signal.SIGHUP)
            racing = [
                (log, fork) for index, log in enumerate(logs) for fork in (False, step >= 3 * index + 4)
            ]
            list(pool.map(lambda item, old=3 * step: push(item[0], old, item[1]), racing))
    assert node.stop() == 0
    assert "reloaded the configuration" in node.log.read_text()
    assert len(cosigned) > len(logs) and all(len(branches) == 1 for branches in cosigned.values())
    for (origin, old), branches in cosigned.items():
        assert branches == {False} or (origin, old + 3) not in cosigned
