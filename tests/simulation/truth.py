"""What the simulated logs really did. A head is (log, size, root), and no proof is used."""

from base64 import b64decode

from witness.f916.rows import GENESIS


class Broken(AssertionError):
    pass


def hold(condition, promise, detail):
    if not condition:
        raise Broken(f"{promise}: {detail}")


def of(head):
    return head.log.name or head.log.origin.partition("/")[2], head.size, head.root.hex()


def of_note(note):
    origin, size, root = note.split("\n")[:3]
    return origin.partition("/")[2], int(size), b64decode(root).hex()


def named(fields):
    return (
        of_note(fields["note"]) if "note" in fields else (fields["log"], fields["tree_size"], fields["root"])
    )


class Truth:
    def __init__(self, *registries):
        self._registries, self._rows, self._branches = registries, {}, {}

    def _histories(self, log):
        for registry in self._registries:
            for branch, logs in registry.branches.items():
                if log in logs:
                    yield branch, logs[log]

    def rows(self, log, size, root):
        """What a head stands for, or None if the log never signed it."""
        if (log, size, root) not in self._rows:
            for branch, history in self._histories(log):
                if (stamp := history.stamps.get(size)) and stamp.root.hex() == root:
                    self._rows[log, size, root] = [(r["prev_hash"], r["hash"]) for r in history.rows[:size]]
                    self._branches.setdefault((log, size, root), branch)
        return self._rows.get((log, size, root))

    def branch_of(self, head):
        self.rows(*head)
        return self._branches[head]

    def conflict(self, one, other):
        size = min(one[1], other[1])
        return self.rows(*one)[:size] != self.rows(*other)[:size]

    def extends(self, larger, smaller):
        return larger[0] == smaller[0] and larger[1] >= smaller[1] and not self.conflict(larger, smaller)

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
        """Whether the log has signed anything that contradicts it."""
        return any(self.conflict(head, of(history.head)) for _, history in self._histories(head[0]))
