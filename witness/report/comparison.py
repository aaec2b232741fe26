"""How each peer and feed stands to us: last heard, lag, and whether it agrees."""

from gossip import roster
from gossip.exchange import contact
from witness.config.schema import Config
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.store.store import Tx
from witness.store.views import Agreement
from witness.system.clock import iso


def peer_rows(config: Config, tx: Tx, ours: list[Head]) -> list[Json]:
    """`ours` are our last heads of the logs to list."""
    troubles = roster.troubles(config, tx)
    notices = roster.notices(config, tx)

    def row(kind: str, name: str, key: object, url: str | None, heard_at: int | None, asker: str) -> Json:
        return {
            "kind": kind,
            "name": name,
            "key": str(key) if key else None,
            "url": url,
            "heard_at": None if heard_at is None else iso(heard_at),
            "trouble": troubles.get(name),
            "notice": notices.get(name),
        } | _comparison(tx, asker, ours, silent=name in troubles)

    own = tx.values.get(roster.OWN_KEYS, [])
    rows = [
        row(
            "discovered" if p.discovered else "peer",
            p.name,
            p.key,
            p.url,
            contact(tx, p.key).heard_at,
            str(p.key),
        )
        for p in roster.peers(config, tx)
        if str(p.key) not in own
    ]
    rows += [row("discovered", domain, None, None, None, "") for domain in roster.undiscovered(config, tx)]
    for feed in roster.feeds(config):
        record, url = roster.feed_record(tx, feed), roster.shown_url(feed.section.url)
        counts = {"lines": record.lines, "unused_lines": record.unused, "optional": feed.section.optional}
        key = keys.key if (keys := feed.lineage(tx)) else None
        rows.append(row("feed", feed.name, key, url, record.heard_at, feed.asker) | counts)
    return rows


def _comparison(tx: Tx, asker: str, ours: list[Head], *, silent: bool) -> Json:
    def word(agreement: Agreement) -> str:
        """What a silent peer said earlier is no agreement now."""
        return (Agreement.NOT_COMPARED if silent and agreement is Agreement.AGREES else agreement).value

    views = [tx.views.get(asker, head.log) for head in ours]
    watched = {view.head.log.origin for view in views if view}
    found, logs = set(tx.views.tally(asker)), []
    for head, view in zip(ours, views, strict=True):
        newer_since = tx.heads.first_seen_above(head.log, view.head.size) if view else None
        if not view and head.log.origin in watched:  # one log of a registry does not speak for another
            found.add(Agreement.NOT_COMPARED)
        logs.append(
            {
                **head.log.json(),
                "tree_size": view.head.size if view else None,
                "agreement": word(view.agreement if view else Agreement.NOT_COMPARED),
                # The age of the oldest newer head that it has not signed. A quiet log has none.
                "lag_seconds": max(0, tx.now - (newer_since or tx.now)) // 1000 if view else None,
            }
        )
    lag = max((log["lag_seconds"] for log in logs if log["lag_seconds"] is not None), default=None)
    return {"agreement": word(Agreement.overall(found)), "lag_seconds": lag, "logs": logs}
