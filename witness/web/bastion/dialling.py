"""Which bastions to be connected to, as the configuration and the node's role change."""

import asyncio
from collections.abc import Callable

from witness.config.network import BastionSection
from witness.node.cluster import Cluster
from witness.web.site import Site

_LOOK_AGAIN = 0.25


async def keep_connected(site: Site, connect: Callable[[], asyncio.Protocol]) -> None:
    """Until cancelled. A reload leaves the connection of an unchanged entry alone."""
    links: dict[BastionSection, asyncio.Task[None]] = {}
    try:
        while True:
            # A bastion keeps one connection for a key, so the nodes of a cluster would push each other out.
            wanted = site.ctx.config.bastion if site.ctx.part(Cluster).leads else ()
            for section in links.keys() - wanted:
                links.pop(section).cancel()
            for section in set(wanted) - links.keys():
                from witness.web.bastion.link import Link  # most nodes never need HTTP/2

                links[section] = asyncio.create_task(Link(site, section, connect).run())
            await asyncio.sleep(_LOOK_AGAIN)
    finally:
        for link in links.values():
            link.cancel()
        await asyncio.gather(*links.values(), return_exceptions=True)
