"""The promises, checked against what the simulated registry really did."""

import json
from base64 import b64decode
from collections import defaultdict
from itertools import combinations

from witness.core.findings import Level
from witness.f916.rows import GENESIS
from witness.sim.nodes import key_of
from witness.store.views import Agreement


class Broken(AssertionError):
    pass


def hold(condition, promise, detail):
    if not condition:
        raise Broken(f"{promise}: {detail}")


class Truth:
    """It compares the rows themselves, and uses no proof."""

    def __init__(self, registry):
        self._registry, self._rows = registry, {}

    def rows(self, log, size, root):
        """What a head stands for, or None if the registry never signed it."""
        if (log, size, root) not in self._rows:
            for branch in self._registry.branches.values():
                if log in branch and (stamp := branch[log].stamps.get(size)) and stamp.root.hex() == root:
                    self._rows[log, size, root] = [
                        (r["prev_hash"], r["hash"]) for r in branch[log].rows[:size]
                    ]
        return self._rows.get((log, size, root))

    def conflict(self, one, other):
        """Of two heads, each as (log, size, root)."""
        return any(a != b for a, b in zip(self.rows(*one), self.rows(*other), strict=False))

    def breaks(self, head):
        """The leaves under it that do not link to the one before."""
        rows = self.rows(*head)
        return [
            index
            for index, (prev, _) in enumerate(rows)
            if prev != (rows[index - 1][1] if index else GENESIS)
        ]

    def bears_out(self, evidence):
        heads = [named(evidence[part]) for part in ("smaller", "larger", "head") if part in evidence]
        if any(self.rows(*head) is None for head in heads):
            return False
        return self.conflict(*heads) if len(heads) == 2 else evidence["leaf_index"] in self.breaks(*heads)

    def is_forked(self, head):
        """Whether the registry has signed anything that contradicts it."""
        return any(self.conflict(head, of(logs[head[0]].head)) for logs in self._registry.branches.values())


def named(fields):
    if "note" in fields:
        origin, size, root = fields["note"].split("\n")[:3]
        return origin.partition("/")[2], int(size), b64decode(root).hex()
    return fields["log"], fields["tree_size"], fields["root"]


async def proved(node, log):
    """The kinds of evidence that it holds against that log."""
    return {
        item["kind"] for item in await node.evidence() if named(item.get("head") or item["smaller"])[0] == log
    }


def of(head):
    return head.log.name, head.size, head.root.hex()


async def _suspects(node):
    return (await node.status())["level"] in ("suspect", "diverged")


class Auditor:
    def __init__(self, world):
        self.world, self.truth = world, Truth(world.registry)
        self.visible = {}  # by node: the text of each line that has left it
        self.signed = {}  # by node and log: the largest head countersigned in those
        self.shown = defaultdict(set)  # by node: each head that a poll brought it

    async def check(self):
        for node in self.world.nodes:
            texts = {
                line
                for path in node.day_file().parent.glob("*.jsonl")
                for line in path.read_bytes().split(b"\n")
            }
            for peer in self.world.nodes:
                texts |= {
                    row[0]
                    for row in peer.db.rows(
                        "SELECT text FROM tips WHERE peer = ?", [str(node.key.public_key)]
                    )
                }
            seen = self.visible.setdefault(node.name, {b""})
            for text in sorted(texts - seen):
                await self._check_line(node, json.loads(text))
            seen |= texts
            await self._check_store(node)
            self.shown[node.name] |= set(map(of, node.ctx.provers[self.world.registry.origin].shown.values()))

    async def _check_line(self, node, line):
        if "tree_size" not in line:
            return
        head = named(line)
        hold(
            self.truth.rows(*head) is not None,
            "No false accusation",
            f"{node.name} published a forged {head}",
        )
        if line["status"] != "countersigned":
            forked = await proved(node, line["log"])
            hold(forked, "No false accusation", f"{node.name} refused {head} without evidence")
            return
        await self.check_signature(node, head)
        hold(
            line["consistency"] == "first observation"
            or not self.truth.conflict(
                (head[0], int(line["consistency"].split()[-1]), line["from_root"]), head
            ),
            "Existing tools keep working",
            f"{node.name} claims a continuity that is not so: {line}",
        )

    async def check_signature(self, node, head):
        """Of either kind, once it has left the node."""
        largest = self.signed.get((node.name, head[0]), head)
        hold(
            not self.truth.conflict(largest, head), "One history", f"{node.name} signed {largest} and {head}"
        )
        self.signed[node.name, head[0]] = max(largest, head)
        last = await node.last(head[0])
        hold(last and last.size >= head[1], "Durable before visible", f"{node.name} let out {head} at {last}")

    async def _check_store(self, node):
        evidence = await node.evidence()
        for item in evidence:
            hold(self.truth.bears_out(item), "No false accusation", f"{node.name} holds {item}")
        levels = await node.ctx.store.read(lambda tx: [incident.level for incident in tx.incidents.open()])
        hold(evidence or Level.DIVERGED not in levels, "No false accusation", f"{node.name} has no evidence")

        for name, last, view in await node.ctx.store.read(self._compared):
            head = of(view.head)
            right = self.truth.rows(*head) is not None and (
                self.truth.is_forked(head)
                if view.agreement is Agreement.DIFFERS
                else not self.truth.conflict(head, of(last))
            )
            hold(right, "Nothing fails in silence", f"{node.name} says {name} {view.agreement}: {head}")

    def _compared(self, tx):
        """Each peer's head of which a node says that it agrees or differs, with the node's own."""
        return [
            (name, state.head, view)
            for state in tx.logs.all()
            for name in (*(peer.name for peer in self.world.nodes), "mallory")
            if (view := tx.views.get(str(key_of(name).public_key), state.head.log))
            and view.agreement is not Agreement.NOT_COMPARED
        ]

    async def check_outcome(self, alerts):
        """Once the network has healed, and every round has had its time."""
        nodes, registry = self.world.nodes, self.world.registry
        for node in nodes:
            for incident in (await node.status())["incidents"]:
                told = (node.name, incident["id"], incident["kind"]) in alerts
                hold(told, "Nothing fails in silence", f"{node.name} never alerted {incident}")
            for head in sorted(self.shown[node.name]):
                if (last := await node.last(head[0])) and self.truth.conflict(head, of(last)):
                    noticed = "split-view" in await proved(node, head[0]) or await _suspects(node)
                    hold(noticed, "Every fork is proved", f"{node.name} forgot that it was shown {head}")
        for log in registry.branches["main"]:
            held = [(of(last), node) for node in nodes if (last := await node.last(log))]
            for (smaller, one), (larger, other) in combinations(sorted(held, key=lambda item: item[0]), 2):
                if self.truth.conflict(smaller, larger):
                    await self._check_fork(log, smaller, one, larger, other)
            if any(self.truth.breaks(head) and self._can_read(node, head) for head, node in held):
                for node in nodes:
                    found = "chain-broken" in await proved(node, log)
                    hold(found, "Every fork is proved", f"{node.name} misses the broken chain of {log}")

    def _can_read(self, node, head):
        """Whether it mirrors, and the registry serves it that head's rows."""
        registry = self.world.registry
        shown = of(registry.history(head[0], registry.shown.get(node.name, "main")).head)
        return node.config.registry[0].mirror and shown[1] >= head[1] and not self.truth.conflict(shown, head)

    async def _check_fork(self, log, smaller, one, larger, other):
        readable = self._can_read(other, larger)
        for node in self.world.nodes if readable or smaller[1] == larger[1] else (one, other):
            found = "split-view" in await proved(node, log)
            excused = not readable and smaller[1] < larger[1] and await _suspects(node)
            hold(found or excused, "Every fork is proved", f"{node.name} misses {smaller} against {larger}")
