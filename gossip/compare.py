"""Comparing what witnesses were shown, from their published heads alone."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, combinations, pairwise
from string import ascii_uppercase

from gossip.accounts import Account
from witness.core import tree
from witness.core.encoding import read_hash
from witness.core.errors import Invalid, Outage
from witness.core.head import Head, LogId, Stamp
from witness.core.judge import Forks, Proof, SplitView, Unproven, judge
from witness.evidence.file import Evidence, heads_of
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
    sizes: tuple[int | None, ...]  # the largest that each source accepted
    agreement: Agreement
    detail: str
    evidence: Evidence | None = None


Result = tuple[Agreement, str, Evidence | None]


async def compare(
    sources: Sequence[Sequence[Account]], prover: Prover | None = None, published: Sequence[Evidence] = ()
) -> list[Comparison]:
    """One result for each log that any source shows.

    Each witness is trusted for the proofs that its lines claim, so only the heads at which those end need one.
    """
    proved = {heads_of(evidence)[0].log: evidence for evidence in reversed(published)}
    shown: dict[LogId, list[Head]] = {log: [] for log in proved}
    for head in dict.fromkeys(head for source in sources for account in source for head in account.heads):
        shown.setdefault(head.log, []).append(head)
    results = []
    for log, heads in sorted(shown.items()):
        heads.sort(key=lambda head: head.size)
        sizes = tuple(
            max((head.size for head in heads if any(each.accepted(head) for each in source)), default=None)
            for source in sources
        )
        result = _proved(proved[log]) if log in proved else await _compare_log(heads, sources, sizes, prover)
        results.append(Comparison(log, sizes, *result))
    return results


def _proved(evidence: Evidence) -> Result:
    if not isinstance(evidence, SplitView):
        detail = f"the chain is broken at leaf {evidence.index}"
    elif evidence.smaller.size == evidence.larger.size:
        detail = f"two roots are signed at size {evidence.smaller.size}"
    else:
        detail = f"size {evidence.larger.size} does not extend size {evidence.smaller.size}"
    return Agreement.DIFFERS, detail, evidence


def label(index: int) -> str:
    """What a source is called, by its place among the others."""
    return ascii_uppercase[index] if index < len(ascii_uppercase) else f"#{index + 1}"


async def _compare_log(
    heads: list[Head],
    sources: Sequence[Sequence[Account]],
    sizes: Sequence[int | None],
    prover: Prover | None,
) -> Result:
    """`heads` are all that were shown, sorted by size."""
    for one, other in pairwise(heads):
        if isinstance(verdict := judge(one, other), Forks):
            return _proved(verdict.evidence)
    held = {
        account: kept
        for source in sources
        for account in source
        if (kept := [head for head in heads if head in account.heads and head not in account.refused])
    }
    disputed = {
        head: label(index)
        for head in heads
        for index, source in enumerate(sources)
        if any(account.disputes(head) for account in source)
    }
    linked = await _link_all(heads, held, disputed, prover)
    if linked[0] is Agreement.DIFFERS:
        return linked
    if accusations := _accusations(heads, sources):
        return Agreement.DIFFERS, "; ".join(accusations), None
    for index, source in enumerate(sources):
        shown = [account for account in source if not account.heads.keys().isdisjoint(heads)]
        if not shown or not all(account in held for account in shown):
            did = any(account.accepted(head) for account in shown if account not in held for head in heads)
            who = label(index) if len(shown) < 2 else f"a witness in {label(index)}"
            what = "now refuses every head that it accepted" if did else "has accepted no head"
            return Agreement.NOT_COMPARED, f"{who} {what} of this log", None
    if any(sizes) and not all(sizes):
        return Agreement.NOT_COMPARED, f"{label(sizes.index(0))} has seen only the empty log", None
    if not any(one.keys.isdisjoint(other.keys) for one, other in combinations(held, 2)):
        return Agreement.NOT_COMPARED, "all the lines are one witness's", None
    if disputed and not prover and linked[0] is Agreement.AGREES:
        head, who = disputed.popitem()
        return Agreement.NOT_COMPARED, f"nothing links size {head.size}, which {who} refuses", None
    return linked


def _accusations(heads: list[Head], sources: Sequence[Sequence[Account]]) -> list[str]:
    """Lines name the heads of a fork between two sizes. Its proof is in a file that may not have come along."""
    accounts, found = [account for source in sources for account in source], []
    for index, source in enumerate(sources):
        disputed = [
            (head.size, accusation.kind)
            for head in heads
            for account in source
            if (accusation := account.accusations.get(head))
            if account.is_halted(head.log)
            or (not account.accepted(head) and any(other.accepted(head) for other in accounts))
        ]
        if disputed:
            size, kind = disputed[-1]
            found.append(f"{label(index)} reports {kind} and refuses size {size}")
    return found


async def _link_all(
    heads: list[Head], held: Mapping[Account, list[Head]], disputed: Collection[Head], prover: Prover | None
) -> Result:
    """Link to the largest each head that a witness has not gone on from, that is disputed, or that none holds."""
    largest, lasts = heads[-1], {kept[-1] for kept in held.values()}
    links = {account: account.links(kept) for account, kept in held.items()}
    loose = set(heads).difference(*held.values()).union(disputed)
    for account, kept in held.items():
        loose |= set(kept).difference(smaller for smaller, _ in links[account])
    if not prover:
        # A head in common says nothing of a fork after it.
        prefixes = {largest}
        for smaller, larger in sorted(chain(*links.values()), key=lambda link: -link[1].size):
            prefixes.update([smaller] if larger in prefixes else ())
        if largest in lasts and loose <= prefixes:
            return Agreement.AGREES, f"all are on one history up to size {min(h.size for h in lasts)}", None
        loose -= prefixes

    result: Result = Agreement.AGREES, f"all are on the history of size {largest.size}", None
    for head in heads[:-1]:
        if head in loose:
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
        return _proved(verdict.evidence)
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
