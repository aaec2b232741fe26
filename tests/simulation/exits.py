"""Every signature that leaves a witness, by any exit and from any machine that has its key.

They must be of one history. The only excuse is the operator's word, given by adopting a store: see `_is_excused`.
"""

from collections import defaultdict
from hashlib import sha256
from math import inf

from tests.simulation import records
from tests.simulation.truth import hold, named


class Exits:
    def __init__(self, truth, *, git):
        self._truth, self._git = truth, git
        self.lines = {}  # the text of each line, and its fields
        self.heads = defaultdict(set)  # by log: those that the key vouches for
        self.newest = None  # the last of those to leave
        self.damaged = set()  # lines in which the disk has flipped a bit
        self.has_adopted_twin = False
        self._polled = set()  # the heads in lines
        self._waived = set()  # heads that no asked record covered at the last adoption
        self._split = set()  # logs of which the key has two histories, with an excuse

    def largest(self, log):
        return max(self.heads[log], default=None)

    def take_lines(self, node, exit, texts):
        for text in sorted(set(texts) - self.lines.keys()):
            line = self.lines[text] = records.sound(text)
            hold(line, "Existing tools keep working", f"{node} let out an unsound line by {exit}: {text}")
            if "tree_size" in line:
                self._check_line(node, exit, line)

    def _check_line(self, node, exit, line):
        head, truth = named(line), self._truth
        hold(truth.rows(*head) is not None, "No false accusation", f"{node} published a forged {head}")
        if line["status"] != "countersigned":
            hold(node.proved(line["log"]), "No false accusation", f"{node} refused {head} without evidence")
            return
        self.take_head(node, exit, head, polled=True)
        hold(
            line["consistency"] == "first observation"
            or not truth.conflict((head[0], int(line["consistency"].split()[-1]), line["from_root"]), head),
            "Existing tools keep working",
            f"{node} claims a continuity that is not so: {line}",
        )

    def take_head(self, node, exit, head, *, polled=False):
        """Countersigned, cosigned or marked in a published journal."""
        log = head[0]
        if head in (self._polled if polled else self.heads[log]):
            return
        rivals = [other for other in sorted(self.heads[log]) if self._truth.conflict(other, head)]
        for other in rivals:
            excused = self._is_excused(other, polled)
            hold(excused, "One history", f"{node} let out {head} by {exit}, and its key has signed {other}")
        self._split |= {log} if rivals else set()
        self._polled |= {head} if polled else set()
        if head not in self.heads[log]:
            self.heads[log].add(head)
            self.newest = head
            self._check_records(node, exit, head)

    def _is_excused(self, earlier, polled):
        """A git remote takes each polled head first, so it holds those to one history whatever the operator says."""
        if self._git and polled and earlier in self._polled:
            return False
        return self.has_adopted_twin or earlier in self._waived or earlier[0] in self._split

    def _check_records(self, node, exit, head):
        remote = node.witness.remote
        for place, heads in (
            ("store", node.heads().values()),
            ("journal", node.journal() | (records.marks_in(remote.files) if remote else set())),
        ):
            held = any(self._truth.extends(other, head) for other in heads)
            hold(held, "Durable before visible", f"{node} let out {head} by {exit} before its {place} had it")

    def rival_lines(self, unpublished=()):
        """Those from the first place in the chain for which the key has signed two."""
        others = [(text, line) for text in unpublished if (line := records.sound(text))]
        hashes = defaultdict(set)  # by seq: as the lines are, and as the next ones say
        for text, line in (*self.lines.items(), *others):
            hashes[line["seq"]].add(sha256(text).hexdigest())
            hashes[line["seq"] - 1].add(line["prev"])
        first = min((seq for seq, found in hashes.items() if len(found) > 1), default=inf)
        return {text for text, line in self.lines.items() if line["seq"] >= first}

    def waive_beyond(self, covered):
        """The operator has adopted a store, having asked the records that hold these heads."""
        signed = set().union(*self.heads.values())
        self._waived = {head for head in signed if not any(self._truth.extends(c, head) for c in covered)}
