"""Reading a backlog beside the node's other work."""

import asyncio
import threading
import time

from witness.watch.slices import InSlices


class IdleStore:
    async def give_way(self, seconds):
        pass


async def test_other_work_gets_turns_between_slices_and_cannot_starve_the_reading():
    order = []

    def parse(item):
        time.sleep(0.001)  # longer than a slice
        order.append(item)
        return -item

    async def busy():
        while True:
            time.sleep(0.001)
            order.append("other")
            await asyncio.sleep(0)

    other, mapper = asyncio.create_task(busy()), InSlices(IdleStore())
    results = await asyncio.gather(mapper(parse, [1, 2, 3]), mapper(parse, [4, 5]))
    other.cancel()
    assert results == [[-1, -2, -3], [-4, -5]]
    assert all(order[order.index(item) - 1] == "other" for item in range(1, 6))


async def test_what_cannot_be_sliced_leaves_the_event_loop():
    [thread] = await InSlices(IdleStore())(lambda _: threading.current_thread(), [0], large=True)
    assert thread is not threading.current_thread()
