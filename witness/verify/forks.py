"""Finding two signed heads that conflict, among all that a run's files show.

A long feed shows far too many to verify, so a head is opened only once something else claims its size.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, reduce

from witness.core.encoding import read_hash, read_proof
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.core.judge import Forks, Proof, judge
from witness.core.merkle import node_hash
from witness.f916.heads import MAX_LOG_NAME, MAX_LOGS, RegistryPin
from witness.f916.rows import row_leaf
from witness.verify.report import Report

MAX_SHOWN = 2_000_000  # each takes about 300 bytes

_MAX_CLAIM = 200  # a root, a time and a signature


class ForkFinder:
    def __init__(self, pin: RegistryPin, report: Report) -> None:
        self.pin = pin
        self._report = report
        self._shown: defaultdict[str, dict[int, Head | str]] = defaultdict(dict)  # text is not opened yet
        self._count = 0
        self._forked: set[str] = set()  # one piece of evidence for a log is enough
        self._leaves: list[tuple[Head, int, object, object]] = []
        self._open = lru_cache(4096)(self._opened)  # an idle head fills half of a feed

    def add(self, head: Head) -> None:
        """A head that has been verified."""
        if first := self._at(head.log.name, head.size):
            self._judge(first, head)
        else:
            self._shown[head.log.name][head.size] = head

    def notice_row(self, row: Json) -> None:
        log, size = row.get("log"), row.get("tree_size")
        if isinstance(log, str) and isinstance(size, int):
            self.notice(log, size, row.get("root"), row.get("created_at"), row.get("sig"))

    def notice(self, log: str, size: int, root: object, created_at: object, sig: object) -> None:
        """Something that may be a signed head."""
        shown = self._shown.get(log)
        earlier = shown.get(size) if shown else None
        if isinstance(earlier, Head) and earlier.root.hex() == root:
            return
        claim = f"{root} {created_at} {sig}"
        if not sig or len(claim) > _MAX_CLAIM or len(log) > MAX_LOG_NAME or log in self._forked:
            return
        if earlier is None:
            self._count += 1
            if self._count > MAX_SHOWN or (shown is None and len(self._shown) >= 10 * MAX_LOGS):
                self._report.unusable(f"the files show too many heads to compare: the limit is {MAX_SHOWN:,}")
            else:
                self._shown[log][size] = claim
        elif earlier != claim:
            if not (first := self._at(log, size)):
                self._shown[log][size] = claim
            elif first.root.hex() != root and (other := self._open(log, size, claim)):
                self._judge(first, other)

    def notice_leaf(self, head: Head, index: object, chain_hash: object, proof: object) -> None:
        """An inclusion proof also fixes the root of the tree that ends with its leaf."""
        if isinstance(index, int) and 0 <= index < head.size - 1:
            self._leaves.append((head, index + 1, chain_hash, proof))

    def compare_prefixes(self) -> None:
        """Hold those roots against the heads that have been shown so far."""
        for head, size, chain_hash, path in self._leaves:
            if head.log.name not in self._forked and (smaller := self._at(head.log.name, size)):
                with suppress(Invalid):
                    leaf = row_leaf(read_hash(chain_hash, "hash").hex())
                    self._judge(smaller, head, _as_consistency(size, leaf, read_proof(path)))

    def _judge(self, one: Head, other: Head, proof: Proof | None = None) -> None:
        if isinstance(verdict := judge(one, other, proof), Forks):
            self._forked.add(one.log.name)
            self._report.forked(verdict.evidence)

    def _at(self, log: str, size: int) -> Head | None:
        shown = self._shown[log].get(size)
        if not isinstance(shown, str):
            return shown
        if head := self._open(log, size, shown):
            self._shown[log][size] = head
        return head

    def _opened(self, log: str, size: int, claim: str) -> Head | None:
        try:
            root, created_at, sig = claim.split(" ")
            row = {"log": log, "tree_size": size, "root": root, "created_at": int(created_at), "sig": sig}
            return self.pin.open(row)
        except (ValueError, Invalid):
            return None


def _as_consistency(size: int, leaf: bytes, path: Sequence[bytes]) -> Proof:
    """The proof from `size`, out of the inclusion proof of its last leaf (RFC 9162, section 2.1.4.1)."""
    height = (size & -size).bit_length() - 1
    subtree = reduce(lambda right, left: node_hash(left, right), path[:height], leaf)
    return Proof((*(() if size == 1 << height else (subtree,)), *path[height:]), subtree)
