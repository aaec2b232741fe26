"""What the status page is made from, and stores with a long past or many logs."""

from hashlib import sha256

from tests.support.gossip import rounds
from witness.core.head import Head, LogId, Note, Stamp
from witness.f916.lines import COUNTERSIGNED
from witness.report import overview
from witness.report.health import UNKNOWN
from witness.store.heads import Standing
from witness.store.lines import OURSELVES, Line
from witness.store.logs import LogState


async def shown(node):
    ctx = node.ctx
    return await ctx.store.read(lambda tx: overview.with_history(ctx, tx, overview.present(ctx, tx, UNKNOWN)))


def fill_year(tx, log, days=365, every=300):
    """A new head and its line every so many seconds, up to now. Nothing in them is signed."""
    count = days * 86400 // every
    for size in range(1, count + 1):
        at, root = tx.now - (count - size) * every * 1000, sha256(b"%d" % size).digest()
        head, line = (
            Head(log, size, root, Stamp(at, "")),
            Line(log, size, at, COUNTERSIGNED, size, root, b" " * 800),
        )
        tx.lines.add(line, "key", 0)
        tx.heads.add(head, Standing.SIGNED)
    tx.latest_lines.offer(OURSELVES, line, countersigned=True)
    tx.logs.advance(None, LogState(head, None, at))


def fill_logs(tx, count, peers=()):
    """C2SP logs, of which each of these peers holds our head."""
    for number in range(count):
        head = Head(LogId(f"logs.example/{number}"), 1, bytes(32), Note(""))
        tx.logs.advance(None, LogState(head, None, tx.now))
        tx.heads.add(head, Standing.SIGNED)
        for peer in peers:
            tx.views.set(peer, head)


# JavaScript: as if the tab had been open for six minutes.
LATER = "document.getAnimations().forEach((animation) => { animation.currentTime = 360000; })"


async def show_a_fork(node):
    """It accepts one branch, and is then shown another of the same size."""
    registry = node.world.registry
    registry.grow(2)
    registry.fork("other")
    registry.grow(1), registry.grow(1, branch="other")
    for branch in ("main", "other"):
        registry.show(branch, node.name)
        await rounds(node.world, 1, [node])
