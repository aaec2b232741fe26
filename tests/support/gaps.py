"""Day files whose chain has gaps, with the notes that a node writes for them."""

from collections import defaultdict

from witness.f916 import lines
from witness.system.clock import day_of, iso


class GappedDays:
    def __init__(self, registry, key):
        self.registry, self.key = registry, key
        self.texts, self.days, self.heads = {}, {}, {}  # each by seq
        self.seq, self.prev = 0, lines.NO_LINE

    def sign(self, at, count=1):
        """With a clock note first, if the lines before are in a later day's file or behind one."""
        _, last = max(((day, seq) for seq, day in self.days.items() if day <= day_of(at)), default=("", 0))
        if last < self.seq:
            self.note(at, last + 1, self.seq, "clock")
        for _ in range(count):
            self.heads[self.seq + 1] = head = self.registry.grow()
            self._append(lines.countersignature(head, (1, bytes(32)), self.key), at, self.key)

    def note(self, at, first, last, reason="lost", key=None):
        self._append(lines.gap(self.registry.origin, first, last, reason), at, key or self.key)

    def _append(self, fields, at, key):
        self.seq += 1
        self.texts[self.seq] = text = lines.seal_line(fields, iso(at), self.seq, self.prev, key)
        self.days[self.seq], self.prev = day_of(at), lines.line_hash(text)

    def files(self, without=()):
        found = defaultdict(bytes)
        for seq, text in self.texts.items():
            if seq not in without:
                found[self.days[seq]] += text + b"\n"
        return dict(found)
