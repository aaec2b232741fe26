"""`witness verify`"""

import base64
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import ORIGIN, PATH, Parsed, json_option
from witness.cli._verdicts import (
    policy_option,
    quorum_options,
    registry_key_option,
    require_option,
    say_report,
    take_policy,
    witness_sources_option,
)
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid
from witness.core.jsontext import indented

if TYPE_CHECKING:
    from witness.verify.policy import PolicyFile


def _leaf_hash(text: str) -> bytes:
    try:
        raw = (
            bytes.fromhex(text) if len(text.strip()) == 64 else base64.b64decode(text.strip(), validate=True)
        )
    except ValueError:
        raw = b""
    if len(raw) != 32:
        raise Invalid("a leaf hash is 32 bytes, in hex or base64")
    return raw


def _either_policy(ctx: click.Context, path: Path) -> "PolicyFile | Path":
    from witness.verify.policy import is_tlog_policy

    if is_tlog_policy(path):
        return path
    policy = take_policy(ctx, path)
    ctx.default_map = {**(ctx.default_map or {}), "registry": policy.terms.get("origin")}
    return policy


Paths = tuple[Path, ...]


@click.command()
@click.option(
    "--checkpoint",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A saved /api/checkpoint, or a C2SP checkpoint. Repeatable.",
)
@click.option(
    "--dossier",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A saved /api/record/HANDLE. Give each page, in any order. Repeatable.",
)
@click.option("--inclusion", type=PATH, multiple=True, metavar="FILE", help="A saved /api/proof. Repeatable.")
@click.option(
    "--consistency",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A saved /api/checkpoint/consistency. Several can form a chain to a witnessed head. Repeatable.",
)
@click.option(
    "--bundle",
    type=PATH,
    metavar="DIR",
    help="A folder from `witness fetch` or `witness seal check --save-bundle`.",
)
@witness_sources_option
@registry_key_option
@quorum_options
@click.option(
    "--registry",
    type=ORIGIN,
    help="Count only countersignatures made for this origin. Default: the one whose lines carry the "
    "registry's signature.",
)
@click.option(
    "--log",
    metavar="NAME",
    help="Judge only this log; a fork in another is still diverged. With a tlog-policy: the origin to "
    "expect.",
)
@policy_option("A policy file or a C2SP tlog-policy, in place of the keys.", _either_policy)
@click.option(
    "--proof",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="A C2SP tlog-proof, with --entry or --leaf-hash. Repeatable.",
)
@click.option("--entry", type=PATH, metavar="FILE", help="The bytes that the tlog-proof is to prove.")
@click.option(
    "--leaf-hash",
    type=Parsed("hash", _leaf_hash),
    help="In the place of --entry: its leaf hash, in hex or base64.",
)
@require_option
@click.option(
    "--save-evidence",
    type=PATH,
    metavar="FILE",
    help="Where to write the evidence of a fork, if there is any.",
)
@json_option
def command(
    checkpoint: Paths,
    dossier: Paths,
    inclusion: Paths,
    consistency: Paths,
    bundle: Path | None,
    witnesses: tuple[str, ...],
    registry_key: PublicKey | None,
    witness_keys: tuple[frozenset[PublicKey], ...],
    quorum: int | None,
    registry: str | None,
    log: str | None,
    policy: "PolicyFile | Path | None",
    proof: Paths,
    entry: Path | None,
    leaf_hash: bytes | None,
    require: str,
    save_evidence: Path | None,
    as_json: bool,
) -> int:
    """Check saved records, proofs and countersignatures.

    It needs no configuration, and no network unless you name a witness by its URL. Give it at least
    --checkpoint, --dossier, --bundle, --proof or a collected file as --witness.

    With --json it prints `verdict`, `logs`, `dossier`, `checks`, `evidence` and `not_proved`.

    Exits 0 if the verdict meets --require, 1 for diverged, 3 for witness-unusable, 4 for input-unusable,
    and 5 for any other that is weaker.
    """
    from witness.evidence.file import evidence_json
    from witness.system.files import cause, write_atomic
    from witness.verify.named import verify_named
    from witness.verify.policy import sources_of, with_witnesses
    from witness.verify.run import Files

    if isinstance(policy, Path):
        from witness.verify.tlog import verify_tlog

        if (
            dossier
            or inclusion
            or consistency
            or bundle
            or witnesses
            or registry_key
            or witness_keys
            or quorum
        ):
            raise click.UsageError(
                "A tlog-policy holds the keys and the quorum, for --checkpoint or --proof alone."
            )
        if not (checkpoint or proof) or (entry and leaf_hash):
            raise click.UsageError("Give --checkpoint, or --proof with one of --entry and --leaf-hash.")
        report = verify_tlog(policy, [*checkpoint, *proof], entry or leaf_hash, log)
    elif proof or entry or leaf_hash:
        raise click.UsageError("A tlog-proof is checked against a tlog-policy: give one as --policy.")
    elif checkpoint or dossier or inclusion or consistency or bundle or witnesses:
        named, url = (policy.witnesses, policy.terms.get("registry")) if policy else ((), None)
        trust = with_witnesses(named, registry_key, witness_keys, quorum, registry)
        sources = [*([] if bundle else sources_of(named)), *witnesses]  # a bundle holds their lines
        report = verify_named(
            Files(checkpoint, dossier, inclusion, consistency), bundle, sources, trust, log, url
        )
    else:
        raise click.UsageError("Give --checkpoint, --dossier or --bundle.")

    if report.evidence:
        where = f"is in {save_evidence}" if save_evidence else "is saved by --save-evidence FILE"
        try:
            if save_evidence:
                write_atomic(save_evidence, indented(evidence_json(report.evidence[0])))
        except OSError as error:  # which must not take the place of the verdict
            report.note(f"the evidence could not be saved: {cause(error)}")
        else:
            report.note(f"the evidence {where}; `witness evidence verify` checks it")
    return say_report(report, require, as_json)
