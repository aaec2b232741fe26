"""Keeping the roster: looking peers up in DNS, and letting go of those that left the configuration."""

import asyncio
from functools import partial

import msgspec
import structlog

from gossip import roster
from gossip.discovery import Record, discover
from gossip.lineage import Lineage, successions
from gossip.roster import Discovery
from witness import incidents
from witness.compare import liveness
from witness.core.ed25519 import PublicKey
from witness.core.errors import Outage
from witness.core.findings import NO_LOG, Finding, Kind
from witness.runtime.context import Context
from witness.store.store import Tx

logger = structlog.get_logger()

_KINDS = (Kind.PEER_SILENT, Kind.PEER_KEY_CHANGED, Kind.FEED_REWRITTEN, Kind.FEED_REFUSES)
_FORMER_KEYS = 3


async def keep_roster(ctx: Context) -> None:
    await asyncio.gather(*(_look_up(ctx, str(domain)) for domain in set(ctx.config.gossip.discover)))
    await ctx.store.write(partial(_tidy, ctx))


async def _look_up(ctx: Context, domain: str) -> None:
    known = await ctx.store.read(partial(_keys_of, domain))
    try:
        record = await discover(ctx.config.gossip.dns, domain, known.key if known else None)
    except Outage as outage:
        if known:
            logger.warning("going on with the peer's last DNS record", peer=domain, cause=str(outage))
        else:
            finding = Finding(Kind.PEER_SILENT, str(outage), subject=domain)
            await ctx.store.write(lambda tx: incidents.note(ctx, tx, finding))
    else:
        await ctx.store.write(partial(_pin, ctx, domain, record))


def _keys_of(domain: str, tx: Tx) -> Lineage | None:
    known = roster.discovery(tx, domain)
    return Lineage.of(PublicKey.parse(known.key), successions(tx)) if known else None


def _pin(ctx: Context, domain: str, record: Record, tx: Tx) -> None:
    """A new URL is followed, since every answer is signed. A new key needs a rotation, or the operator's word."""
    known, ours = roster.discovery(tx, domain), record.key in ctx.identity.public_keys
    vouched = any(e.key == record.key and (e.name == domain or e.url == record.url) for e in ctx.config.peer)
    if known is None or known.key == str(record.key) or vouched or (ours and known.ours):
        found = Discovery(record.url, str(record.key), ours=ours)
    elif record.key in (_keys_of(domain, tx) or ()):
        found = Discovery(record.url, known.key)
    else:
        found = Discovery(known.url, known.key, offered_key=str(record.key), offered_url=record.url)
    tx.values.set(roster.DISCOVERED + domain, msgspec.to_builtins(found), public=True)


def _tidy(ctx: Context, tx: Tx) -> None:
    config = ctx.config
    peers, feeds = roster.peers(config, tx, ctx.identity.public_keys), roster.feeds(config)
    names = roster.names(config, tx, ctx.identity.public_keys)
    for incident in tx.incidents.open_of(NO_LOG):
        if incident.topic in _KINDS and incident.subject not in names:
            incidents.close(ctx, tx, incident, "recovered")
    for prefix, wanted in ((roster.DISCOVERED, config.gossip.discover), (roster.FEED, [f.id for f in feeds])):
        for name in tx.values.under(prefix).keys() - set(wanted):
            tx.values.delete(prefix + name)
    tx.values.set(roster.OWN_KEYS, sorted(map(str, ctx.identity.public_keys)))
    # A peer that is pinned under a new key may still need the lines that we hold under its old one.
    for peer in peers:
        former = [key for key in tx.values.get(roster.KEYS + peer.name, []) if key != str(peer.key)]
        tx.values.set(roster.KEYS + peer.name, [*former[-_FORMER_KEYS:], str(peer.key)])
    liveness.review(ctx, tx)
