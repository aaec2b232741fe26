"""Staying connected to one bastion. One that is down is an incident until a connection to it has lasted."""

import asyncio
import os
import random
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog

from witness import incidents
from witness.config.network import BastionSection
from witness.core.encoding import printable
from witness.core.errors import LocalError, Outage
from witness.core.findings import Kind
from witness.keys import bastion
from witness.store.store import Tx
from witness.system.clock import span
from witness.system.files import cause
from witness.web.bastion.session import Session
from witness.web.bastion.tls import client_context
from witness.web.site import Site

logger = structlog.get_logger()

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
STEADY = 5.0  # so that a bastion which drops each connection at once does not pass for one that works


class Link:
    def __init__(self, site: Site, section: BastionSection, connect: Callable[[], asyncio.Protocol]) -> None:
        self._site = site
        self._section = section
        self._connect = connect
        self._address = str(section.address)
        self._own_fault = ""  # the last that was logged

    async def run(self) -> None:
        pause = FIRST_PAUSE
        while True:
            try:
                await self._serve()
                pause = FIRST_PAUSE
            except Outage as trouble:
                await self._report(str(trouble))
            except Exception as error:  # incidents are published, and this may name our files
                if cause(error) != self._own_fault:
                    self._own_fault, is_bug = cause(error), not isinstance(error, LocalError | OSError)
                    logger.error(
                        "cannot dial a bastion", bastion=self._address, cause=cause(error), exc_info=is_bug
                    )
                await self._report(
                    "this node cannot use its key or certificates for it; the node's log says why"
                )
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _serve(self) -> None:
        """One connection, to its end. Raises `Outage` unless it lasted."""
        ctx, section = self._site.ctx, self._section
        config, timeout = ctx.config, ctx.config.node.timeout
        key = await ctx.blocking(partial(bastion.own_key, config, section, ctx.identity.public_keys))
        context = await ctx.blocking(partial(client_context, key, section.ca_file, config.node.state_dir))
        session = await self._dial(context, timeout)
        watching = asyncio.create_task(session.watch(timeout))
        try:
            await asyncio.wait([watching], timeout=min(STEADY, 2 * timeout))
            if watching.done() or not session.accepted:
                raise Outage(await watching)
            logger.info("connected to a bastion", url=bastion.prefix_of(section, key.public_key))
            while not watching.done() and not await self._report(None):
                await asyncio.wait([watching], timeout=STEADY)
            logger.warning("lost a bastion; dialling again", bastion=self._address, cause=await watching)
        finally:
            watching.cancel()
            session.end("we ended it")

    async def _dial(self, context: ssl.SSLContext, timeout: float) -> Session:
        host, port = self._section.address.address
        try:
            async with asyncio.timeout(timeout):
                _, session = await asyncio.get_running_loop().create_connection(
                    partial(Session, self._connect), host, port, ssl=context
                )
        except TimeoutError:
            raise Outage(f"cannot connect within {span(timeout)}") from None
        except ssl.SSLCertVerificationError as error:
            raise Outage(f"its TLS certificate is refused: {printable(error.verify_message)}") from None
        except ssl.SSLError as error:
            raise Outage(f"the TLS 1.3 handshake failed ({printable(error.reason)})") from None
        except OSError as error:
            reason = os.strerror(error.errno) if (error.errno or 0) > 0 and error.errno else cause(error)
            raise Outage(f"cannot connect: {reason}") from None
        return session

    async def _report(self, trouble: str | None) -> bool:
        """False if the store fails, which is alerted by itself."""
        ctx = self._site.ctx

        def record(tx: Tx) -> None:
            if self._section in self._site.ctx.config.bastion:  # a reload may just have ended its incident
                incidents.report(ctx, tx, Kind.BASTION_DOWN, trouble, subject=self._address)

        with suppress(LocalError):
            await ctx.store.write(record)
            return True
        return False
