"""Breadth first, so that the trace to a broken promise is a shortest one."""

from collections import deque
from typing import NamedTuple

from tests.exhaustive.world import Model


class Result(NamedTuple):
    states: int
    depth: int
    broken: str  # if nothing is, the search has reached its fixed point
    trace: list[str]


def search(bounds):
    model = Model(bounds)
    came_by = {(first := model.first()): None}
    waiting = deque([first])
    while waiting:
        world = waiting.popleft()
        for index, name, after in model.steps(world):
            step = (world, index, name)
            if came_by.setdefault(after, step) is step:
                if after.broken:
                    trace = _trace(came_by, after)
                    return Result(len(came_by), len(trace), after.broken, trace)
                waiting.append(after)
    return Result(len(came_by), len(_trace(came_by, world)), "", [])


def _trace(came_by, world):
    trace = []
    while step := came_by[world]:
        world, index, name = step
        trace.append(f"host {index}: {name}")
    return trace[::-1]
