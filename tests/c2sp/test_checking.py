"""The second process that verifies the signatures of a crowd of pushes."""

import asyncio
import subprocess
import sys
from dataclasses import replace

import pytest

from witness.c2sp.checker import frame
from witness.core.errors import BadSignature
from witness.evidence.pins import Pins
from witness.intake.checking import Checker
from witness.intake.pushes import Cosigned, Pushes


@pytest.fixture
def processes(monkeypatch):
    """Those that the test has started."""
    started, start = [], asyncio.create_subprocess_exec

    async def record(*command, **options):
        started.append(await start(*command, **options))
        return started[-1]

    monkeypatch.setattr(asyncio, "create_subprocess_exec", record)
    monkeypatch.setattr("witness.intake.checking._SILENCE", 60)
    return started


async def until_confirmed(checker, log):
    async with asyncio.timeout(60):
        while not await checker.open(bytes(log.request(0)), Pins(logs=[log.pin])):
            await asyncio.sleep(0.02)


async def test_crowd_gets_the_same_answers_whether_the_process_lives_or_dies(world, log, processes):
    node = await world.node("alice", more=f'[[log]]\nvkey = "{log.vkey}"')
    node.ctx.threads = True
    pushes, genuine = node.ctx.part(Pushes), log.request(0)
    pushes._under_way = 100
    await until_confirmed(pushes._checker, log)
    bad_line = log.pin.key.line(bytes(64))
    forged = [
        replace(genuine, note=f"{log.checkpoint().text}\n{bad_line}"),
        replace(genuine, note=log.note() + bad_line),
    ]

    for dies in (False, True):
        crowd = [pushes.add_checkpoint(bytes(request)) for request in [genuine, *forged] * 10]
        if dies:
            processes[0].kill()
        outcomes = await asyncio.gather(*crowd, return_exceptions=True)
        assert [type(outcome) for outcome in outcomes] == [Cosigned, BadSignature, BadSignature] * 10


async def test_answer_to_another_question_confirms_nothing_and_ends_the_process(world, log, processes):
    checker = Checker(world.clock)
    await until_confirmed(checker, log)
    forged = replace(log.request(0), note=f"{log.checkpoint().text}\n{log.pin.key.line(bytes(64))}")
    asking = asyncio.create_task(checker.open(bytes(forged), Pins(logs=[log.pin])))
    await asyncio.sleep(0)
    processes[0].stdout.feed_data(frame([(1, (0, (), 1, bytes(32), log.note()))]))
    assert await asking is None
    await processes[0].wait()


def test_process_ends_with_its_input():
    ended = subprocess.run([sys.executable, "-m", "witness.c2sp.checker"], input=b"", capture_output=True)
    assert (ended.returncode, ended.stdout) == (0, frame([]))
