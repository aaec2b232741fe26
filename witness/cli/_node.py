"""How commands reach a node's store, whether or not its daemon is running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from witness.admin import inspection
from witness.cli._logging import start_logging
from witness.config.schema import Config
from witness.runtime.context import Context
from witness.store.store import Store, Tx

T = TypeVar("T")


def with_node(config: Config, work: Callable[[Context], Awaitable[T]], *, on_duty: bool = False) -> T:
    """For a command that changes something. It needs the key, and starts the node first."""
    from witness.node import node

    async def main() -> T:
        async with (node.on_duty if on_duty else node.opened)(config) as ctx:
            return await work(ctx)

    start_logging(logging.INFO if on_duty else logging.WARNING)
    return asyncio.run(main())


def with_store(config: Config, work: Callable[[Store], Awaitable[T]]) -> T:
    """For a command that only reports. It needs the key only where the store is lost."""

    async def main() -> T:
        async with inspection.stored(config) as store:
            return await work(store)

    start_logging(logging.WARNING)
    return asyncio.run(main())


def read_store(config: Config, read: Callable[[Tx], T]) -> T:
    return with_store(config, lambda store: store.read(read))
