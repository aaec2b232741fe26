"""How commands reach a node's store, whether or not its daemon is running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import click

from witness.admin import in_force, inspection
from witness.cli._logging import start_logging
from witness.cli._options import config_path, load_config
from witness.config.schema import Config
from witness.core.encoding import printable
from witness.core.errors import LocalError
from witness.report.health import Process
from witness.runtime.context import Context
from witness.store.store import Store, Tx

T = TypeVar("T")


def running_config() -> Config:
    """The file's configuration or, where that does not load, the one that the daemon goes on with."""
    try:
        return load_config()
    except LocalError as error:
        if not (config := in_force.of_daemon(config_path())):
            raise
        click.echo(f"witness: {printable(error, 2000)}", err=True)
        click.echo("witness: going by the configuration that the daemon still uses.", err=True)
        return config


def with_node(
    config: Config,
    work: Callable[[Context], Awaitable[T]],
    *,
    on_duty: bool = False,
    expected: str | None = None,
) -> T:
    """For a command that changes something. It needs the key, and starts the node first."""
    from witness.node import node

    async def main() -> T:
        if on_duty:
            async with node.on_duty(config) as running:
                return await work(running.ctx)
        async with node.opened(config) as ctx:
            return await work(ctx)

    start_logging(logging.INFO if on_duty else logging.WARNING, expected=expected)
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


def read_at_rest(config: Config, read: Callable[[Tx, Process], T]) -> T:
    """For a command that speaks of the node's health, which the store alone cannot tell."""

    async def work(store: Store) -> T:
        process = await inspection.at_rest(config, store)
        return await store.read(lambda tx: read(tx, process))

    return with_store(config, work)
