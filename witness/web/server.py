"""The node's routes, for callers on its own port and for those who come by way of a bastion."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from witness.web.app import application
from witness.web.bastion.dialling import keep_connected
from witness.web.listener import serve
from witness.web.site import Site


@asynccontextmanager
async def listening(site: Site) -> AsyncIterator[str]:
    """Gives the URL."""
    node = site.ctx.config.node
    async with serve(application(site), node.listen, node.timeout, "`listen` in [node]") as listener:
        dialling = asyncio.create_task(keep_connected(site, listener.connect))
        try:
            yield listener.url
        finally:
            dialling.cancel()
            await asyncio.wait([dialling])
