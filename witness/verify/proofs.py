"""Checking a saved `/api/checkpoint`, `/api/proof` or `/api/checkpoint/consistency`."""

from contextlib import suppress

from witness.core.encoding import quoted, read_hash, read_integer, read_proof
from witness.core.errors import Invalid
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.core.judge import Extends, Forks, Proof, judge
from witness.core.merkle import verify_inclusion
from witness.f916.dossier import objects_in
from witness.f916.heads import MAX_LOGS
from witness.f916.rows import row_leaf
from witness.verify.heads import Heads
from witness.verify.report import Report
from witness.verify.saved import Saved

_SIGNED = ("tree_size", "root", "created_at", "sig")

CHECKPOINT = ("checkpoints",)
INCLUSION = ("log", "event.hash", "event.leaf_index", "proof", *(f"checkpoint.{name}" for name in _SIGNED))
CONSISTENCY = ("log", "proof", *(f"{end}.{name}" for end in ("from", "to") for name in _SIGNED))


def check_checkpoint(saved: Saved, log: str | None, heads: Heads, report: Report) -> list[Head]:
    rows = objects_in(saved.document, "checkpoints")
    if not 0 < len(rows) <= MAX_LOGS:
        report.unusable(f"{saved.name} lists {len(rows):,} heads; from 1 to {MAX_LOGS:,} can be checked")
        return []
    opened, epoch = [], saved.document.get("registry_key_epoch")
    for row in (row for row in rows if log in (None, row.get("log"))):
        if epoch is None or row.get("key_epoch", epoch) == epoch:
            heads.expect_key(saved.named_key, saved.name)
        elif not heads.pin.signed(row):  # after a rotation, a quiet log keeps its head under the old key
            name = quoted(row.get("log"))
            report.unusable(f"the head of {name} is under an earlier registry key: pin that one, with --log")
            continue
        opened.append(heads.open(row, saved.name))
    return [head for head in opened if head]


def rows_in(saved: Saved) -> list[Json]:
    """All that may be signed heads in a saved answer of any kind."""
    document = saved.document
    rows = (document.get(name) for name in ("checkpoint", "from", "to"))
    named = [{"log": document.get("log")} | row for row in rows if isinstance(row, dict)]
    return [*objects_in(document, "checkpoints"), *named]


def included(chain_hash: object, index: object, proof: object, head: Json) -> bool:
    """Whether a proof, straight from untrusted JSON, puts a row's hash into the tree of `head`."""
    try:
        return verify_inclusion(
            row_leaf(read_hash(chain_hash, "hash").hex()),
            read_integer(index, "leaf_index"),
            read_integer(head.get("tree_size"), "tree_size"),
            read_proof(proof),
            read_hash(head.get("root"), "root"),
        )
    except Invalid:
        return False


def check_inclusion(saved: Saved, heads: Heads, report: Report) -> list[Head]:
    document = saved.document
    event, row = document["event"], document["checkpoint"] | {"log": document["log"]}
    if not (head := heads.open(row, saved.name)):
        return []
    what = f"inclusion  {head.log.name} leaf={quoted(event['leaf_index'])} under size={head.size}"
    if included(event["hash"], event["leaf_index"], document["proof"], row):
        report.passed(f"{what}: hash {event['hash']}")
        heads.forks.notice_leaf(head, event["leaf_index"], event["hash"], document["proof"])
    else:
        report.fail(f"{what}: the proof in {saved.name} does not lead to the signed root", head.log.name)
    return [head]


def check_consistency(saved: Saved, heads: Heads, report: Report) -> list[Head]:
    """Gives the older head, which a witness of either one covers."""
    document = saved.document
    old, new = (heads.open(document[end] | {"log": document["log"]}, saved.name) for end in ("from", "to"))
    if not old or not new:
        return []
    what = f"consistency  {old.log.name} {old.size} -> {new.size}"
    try:
        proof = Proof(read_proof(document["proof"]))
    except Invalid as error:
        report.fail(f"{what}: {error}", old.log.name)
        return []
    match judge(old, new, proof):
        case Extends():
            report.passed(f"{what}: the log only appended")
            heads.link(old, new)
        case Forks(evidence):
            report.forked(evidence)
        case _:
            report.fail(f"{what}: the proof in {saved.name} does not link the two heads", old.log.name)
    return [old]


def take_link(document: Json, name: str, heads: Heads, report: Report) -> None:
    """A proof in a collected file. The caller did not ask about its heads, so one that fails only links nothing."""
    old, new = (heads.pin.signed(document[end] | {"log": document.get("log")}) for end in ("from", "to"))
    if old and new:
        with suppress(Invalid):
            match judge(old, new, Proof(read_proof(document.get("proof")))):
                case Forks(evidence):
                    return report.forked(evidence)
                case Extends():
                    report.passed(
                        f"consistency  {old.log.name} {old.size} -> {new.size}: the log only appended"
                    )
                    heads.compare(old)
                    heads.compare(new)
                    return heads.link(old, new)
    return report.note(f"a proof in {name} does not link two heads that the registry signed, and is ignored")
