"""How commands reach a node's store, whether or not its daemon is running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from witness.cli._logging import start_logging
from witness.config.schema import Config
from witness.node import node
from witness.runtime.context import Context
from witness.store.connect import open_store, store_exists
from witness.store.store import Tx
from witness.system.clock import Clock

T = TypeVar("T")


def with_node(config: Config, work: Callable[[Context], Awaitable[T]], level: int = logging.WARNING) -> T:
    """For a command that changes something. It needs the key, and recovers first, as a start does."""

    async def main() -> T:
        async with node.opened(config) as ctx:
            return await work(ctx)

    start_logging(level)
    return asyncio.run(main())


def read_store(config: Config, read: Callable[[Tx], T]) -> T:
    """For a command that only reports. It needs the key only where the store has to be rebuilt."""

    async def main() -> list[T]:
        async with open_store(config, Clock()) as store:
            return await store.read(lambda tx: [read(tx)] if tx.values.get(node.OWNER) else [])

    if store_exists(config) and (found := asyncio.run(main())):
        return found[0]
    return with_node(config, lambda ctx: ctx.store.read(read))
