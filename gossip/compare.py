"""Comparing what two witnesses were shown, from their published heads alone."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from gossip.sightings import Sightings
from witness.core import tree
from witness.core.encoding import read_hash
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId, Stamp
from witness.core.judge import Forks, Proof, SplitView, Unproven, judge
from witness.evidence.pins import Pins
from witness.f916.client import RegistryClient
from witness.f916.paging import rows_after
from witness.f916.rows import row_leaf
from witness.store.views import Agreement

MAX_ROWS = 2_000_000  # they are held in memory

# Gives something that links a smaller head to a larger. Raises `Outage` or `Invalid` if it cannot.
Prover = Callable[[Head, Head], Awaitable[Proof]]


@dataclass(frozen=True, slots=True)
class Comparison:
    log: LogId
    sizes: tuple[int | None, int | None]  # the largest that each side accepted
    agreement: Agreement
    detail: str
    evidence: SplitView | None = None


Result = tuple[Agreement, str, SplitView | None]


async def compare(a: Sightings, b: Sightings, prover: Prover | None = None) -> list[Comparison]:
    """One result for each log that either side shows.

    Each witness is trusted to have linked the heads that it accepted, so only its last needs a proof.
    """
    shown: dict[LogId, list[Head]] = {}
    for head in a.heads | b.heads:
        shown.setdefault(head.log, []).append(head)
    results = []
    for log, heads in sorted(shown.items()):
        heads.sort(key=lambda head: head.size)
        ours, theirs = ([h for h in heads if h in side.heads and h not in side.refused] for side in (a, b))
        sizes = ours[-1].size if ours else None, theirs[-1].size if theirs else None
        results.append(Comparison(log, sizes, *await _compare_log(heads, ours, theirs, prover)))
    return results


async def _compare_log(heads: list[Head], a: list[Head], b: list[Head], prover: Prover | None) -> Result:
    """`heads` are all that were shown; `a` and `b`, those that each side accepted. Each is sorted by size."""
    for one, other in pairwise(heads):
        if isinstance(verdict := judge(one, other), Forks):
            return Agreement.DIFFERS, f"two roots are signed at size {one.size}", verdict.evidence
    if not a or not b:
        return Agreement.NOT_COMPARED, f"{'B' if a else 'A'} has accepted no head of this log", None
    if bool(a[-1].size) != bool(b[-1].size):
        return Agreement.NOT_COMPARED, "one side has seen only the empty log", None

    accepted, common, largest = {*a, *b}, set(a) & set(b), heads[-1]
    # A head in common says nothing of a fork after it, unless it is the last that one side has.
    if not prover and common & {a[-1], b[-1]} and len(accepted) == len(heads):
        return Agreement.AGREES, f"both hold the head of size {min(a[-1].size, b[-1].size)}", None

    result: Result = Agreement.AGREES, f"both are on the history of size {largest.size}", None
    for head in heads[:-1]:
        if head in (a[-1], b[-1]) or head not in accepted:
            link = await _link(head, largest, prover)
            if link[0] is Agreement.DIFFERS:
                return link
            result = link if link[0] is Agreement.NOT_COMPARED else result
    return result


async def _link(smaller: Head, larger: Head, prover: Prover | None) -> Result:
    problem = f"nothing links size {smaller.size} to size {larger.size}"
    try:
        verdict = judge(smaller, larger, await prover(smaller, larger) if prover else None)
    except (Outage, Invalid) as error:
        return Agreement.NOT_COMPARED, f"{problem}: {error}", None
    if isinstance(verdict, Forks):
        return Agreement.DIFFERS, f"size {larger.size} does not extend size {smaller.size}", verdict.evidence
    return Agreement.NOT_COMPARED if isinstance(verdict, Unproven) else Agreement.AGREES, problem, None


def asking(client: RegistryClient, pins: Pins) -> Prover:
    """Uses the registry's proof, or its rows where it gives none, as it will not across a fork."""
    trees: dict[Head, tree.MemoryTree] = {}

    async def prove(smaller: Head, larger: Head) -> Proof:
        with suppress(Outage, Invalid):
            pin = pins.registries[larger.log.origin]
            proof = await client.proof(pin, larger.log.name, smaller.size, larger.size)
            if not isinstance(judge(smaller, larger, proof), Unproven):
                return proof
        if larger not in trees:
            trees[larger] = await _leaves(client, larger)
        leaves = trees[larger]
        if leaves.size < larger.size or tree.root_at(leaves, larger.size) != larger.root:
            raise Outage(f"the registry serves neither a proof nor the rows of size {larger.size}")
        hashes = tree.consistency_proof(leaves, smaller.size, larger.size)
        return Proof(hashes, tree.root_at(leaves, smaller.size))

    return prove


async def _leaves(client: RegistryClient, head: Head) -> tree.MemoryTree:
    leaves, since, rows, more = tree.MemoryTree(), 0, 0, head.size <= MAX_ROWS
    while more and leaves.size < head.size and rows < MAX_ROWS:
        page = await rows_after(client, head.log.name, since)
        for row in page.rows:
            since, rows = row["id"], rows + 1
            if row.get("hash"):  # the earliest rows are unsealed
                leaves.append(row_leaf(read_hash(row["hash"], "a row's hash").hex()))
        more = page.more
    return leaves


def lag(theirs: Iterable[Head], known: Iterable[Head], now: int) -> float:
    """Seconds since the oldest known head that is newer than theirs. So a quiet log causes none."""
    reached: dict[LogId, int] = {}
    for head in theirs:
        reached[head.log] = max(head.size, reached.get(head.log, 0))
    missed = (
        head.signed.created_at
        for head in known
        if isinstance(head.signed, Stamp) and head.size > reached.get(head.log, head.size)
    )
    return max(0, now - min(missed, default=now)) / 1000
