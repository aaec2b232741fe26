"""The promises about what nodes find, checked against what the logs really did. `exits` has those about signing."""

from itertools import combinations

from tests.sim.nodes import key_of
from tests.simulation import folders, records
from tests.simulation.truth import hold, of
from witness.core.findings import Level
from witness.store.views import Agreement


async def _suspects(node):
    return (await node.status())["level"] in ("suspect", "diverged")


class Auditor:
    def __init__(self, world, truth):
        self.world, self.truth = world, truth
        self._at_stop = {}  # by store: its lines, when it was found stopped
        self._checked = {}  # by machine: its store, and how often that had changed

    async def check(self):
        for node in self.world.nodes:
            if node.up and self._checked.get(node.name) != (state := (node.db, node.db.changes)):
                self._checked[node.name] = state
                node.look_at_files()
                # Only of a running node: a batch that it wrote as it died was never released.
                node.let_out_marks("public_dir", node.journal())
                await self._check_store(node)
                await self._check_fence(node)

    def forget_stop(self, node):
        self._at_stop.pop(node.db, None)

    async def _check_fence(self, node):
        if not node.is_stopped():
            self.forget_stop(node)
            return
        why = (await node.ctx.store.read(node.ctx.signer.fence)).why
        node.may_stop |= _only_a_command_has_a_damaged_line(node)
        hold(node.may_stop or node.witness.may_hear_of_itself, "No false stop", f"{node}: {why}")
        hold("signing-stopped" in await node.kinds(), "Nothing fails in silence", f"{node} stopped: {why}")
        lines = node.lines_in_store()
        signed = lines - self._at_stop.setdefault(node.db, lines) - node.witness.exits.lines.keys()
        hold(not signed, "A stopped node only watches", f"{node} signed {signed}")

    async def _check_store(self, node):
        evidence = node.documents()
        for item in evidence:
            hold(self.truth.bears_out(item), "No false accusation", f"{node} holds {item}")
        levels, compared = await node.ctx.store.read(
            lambda tx: ([incident.level for incident in tx.incidents.open()], self._compared(tx))
        )
        hold(evidence or Level.DIVERGED not in levels, "No false accusation", f"{node} has no evidence")

        for name, last, view in compared:
            head = of(view.head)
            right = self.truth.rows(*head) is not None and (
                self.truth.is_forked(head)
                if view.agreement is Agreement.DIFFERS
                else not self.truth.conflict(head, of(last))
            )
            hold(right, "Nothing fails in silence", f"{node} says {name} {view.agreement}: {head}")

    def _compared(self, tx):
        """Each peer's head of which a node says that it agrees or differs, with the node's own."""
        names = dict.fromkeys((*(node.witness.name for node in self.world.nodes), "mallory"))
        return [
            (name, state.head, view)
            for state in tx.logs.all()
            for name in names
            if (view := tx.views.get(str(key_of(name).public_key), state.head.log))
            and view.agreement is not Agreement.NOT_COMPARED
        ]

    async def check_outcome(self, retired):
        """Once the network has healed, and every round has had its time."""
        nodes, registry = [node for node in self.world.nodes if node.up], self.world.registry
        for node in nodes:
            for head in sorted(head for head in node.shown if head[0] not in retired):
                if (last := node.heads().get(head[0])) and self.truth.conflict(head, last):
                    noticed = "split-view" in node.proved(head[0]) or await _suspects(node)
                    hold(noticed, "Every fork is proved", f"{node} forgot that it was shown {head}")
        for log in sorted(registry.branches["main"].keys() - retired):
            held = [(last, node) for node in nodes if (last := node.heads().get(log))]
            for (smaller, one), (larger, other) in combinations(sorted(held, key=lambda item: item[0]), 2):
                if self.truth.conflict(smaller, larger):
                    await self._check_fork(nodes, smaller, one, larger, other)
            if any(self.truth.breaks(head) and self._can_read(node, head) for head, node in held):
                for node in nodes:
                    found = "chain-broken" in node.proved(log)
                    hold(found, "Every fork is proved", f"{node} misses the broken chain of {log}")

    def _can_read(self, node, head):
        """Whether it mirrors, and the registry serves it that head's rows."""
        registry = self.world.registry
        shown = of(registry.history(head[0], registry.shown.get(node.name, "main")).head)
        return node.config.registry[0].mirror and self.truth.extends(shown, head)

    async def _check_fork(self, nodes, smaller, one, larger, other):
        readable = self._can_read(other, larger)
        for node in nodes if readable or smaller[1] == larger[1] else (one, other):
            found = "split-view" in node.proved(smaller[0])
            excused = not readable and smaller[1] < larger[1] and await _suspects(node)
            hold(found or excused, "Every fork is proved", f"{node} misses {smaller} against {larger}")


def _only_a_command_has_a_damaged_line(node):
    """Whether a line that the store had, before a bit of it flipped, is now in neither of the node's records."""
    witness = node.witness
    if not witness.site or witness.remote:
        return False
    here = node.lines_in_store() | records.day_lines_in(folders.files_in(node.public_dir))
    return bool({text.lower() for text in witness.exits.damaged} - {text.lower() for text in here})
