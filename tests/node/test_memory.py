"""A daemon keeps nothing of its past."""

import asyncio
import gc
import signal
from collections import Counter

import aiohttp
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from witness.config.load import load
from witness.evidence.pins import Pins
from witness.node.schedule import Schedule
from witness.publish.subscribers import Subscription
from witness.runtime.context import Context
from witness.signer.signer import Signer
from witness.web.daemon import Daemon

RELOADS = 3
COUNTED = (Context, Pins, Signer, Schedule, AsyncIOScheduler, Subscription)


def alive():
    return Counter(type(each) for each in gc.get_objects() if type(each) in COUNTED)


async def reload_under_readers(witness):
    taken = asyncio.Queue()
    daemon = Daemon(lambda: load(witness.config), taken.put_nowait)
    gc.collect()
    before, running = alive(), asyncio.create_task(daemon.run())
    try:
        async with aiohttp.ClientSession(witness.url, headers={"Accept": "text/event-stream"}) as http:
            for _ in range(RELOADS):
                await taken.get()
                async with http.get("/v1/countersignatures?after=latest") as stream:
                    await stream.content.readuntil(b"retry: ")
                    for route in ("/", "/metrics", "/v1/status"):
                        async with http.get(route) as answer:
                            assert answer.status == 200
                    daemon.order(signal.SIGHUP)
        await taken.get()
        for _ in range(60):
            if alive() - before == Counter(COUNTED):
                break
            await asyncio.sleep(0.5)
        return alive() - before
    finally:
        daemon.order(signal.SIGTERM)
        await running


def test_reloads_leave_one_context(witnesses):
    witnesses.registry.grow(3)
    subscriber = f'[[subscriber]]\nname = "hook"\nwebhook = "{witnesses.registry_url}"'
    alice = witnesses.add(registry='poll = "1h"', more=subscriber)
    gc.disable()  # left to itself, it would take hours to look at objects as old as a context
    try:
        assert asyncio.run(reload_under_readers(alice)) == Counter(COUNTED)
    finally:
        gc.enable()
