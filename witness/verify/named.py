"""A run on what a command line names: saved answers, a bundle, and witnesses that may be at URLs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from witness.core.errors import Invalid, LocalError, Outage
from witness.core.jsontext import dumps
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN
from witness.system.urls import origin_of
from witness.verify.bundle import Bundle
from witness.verify.collected import read_collected
from witness.verify.report import Report
from witness.verify.run import Files, verify
from witness.verify.sources import downloaded, explained, given_names, is_url
from witness.verify.trust import Trust


def verify_named(
    files: Files,
    bundle: Path | None,
    witnesses: Sequence[str],
    trust: Trust,
    log: str | None,
    url: str | None = None,
) -> Report:
    """`url` is the registry's, if it is known."""
    saved = Bundle(bundle).files() if bundle else Files()
    paths, urls = [Path(each) for each in witnesses if not is_url(each)], list(filter(is_url, witnesses))
    with downloaded(urls, _origins(bundle, trust) or ([origin_of(url)] if url else [])) as (folder, failed):
        if files == Files() and not bundle:
            files = _named_in([*paths, *folder.glob("*/feed.jsonl")], folder.parent, explained(failed, urls))
        files = replace(
            files,
            dossiers=[*files.dossiers, *saved.dossiers],
            consistencies=[*files.consistencies, *saved.consistencies],
            witnesses=[*paths, *saved.witnesses, *[folder] * bool(urls)],
        )
        report = verify(files, trust, log)
    report.within(folder.parent, given_names(folder, urls))
    report.missing(explained(failed, urls))
    if bundle and not saved.dossiers:
        report.unusable(f"{bundle} is not a bundle: it holds no record-*.json")
    elif bundle and (dossier := report.facts.get("dossier")) and not dossier["complete"]:
        report.unusable(f"{bundle} lacks pages of its dossier")
    return report


def _named_in(paths: Sequence[Path], scratch: Path, problems: Sequence[str]) -> Files:
    """With nothing else to check, the heads of collected files stand in for a checkpoint."""
    found = [each for path in paths if not path.is_dir() and (each := read_collected(path)).has_header]
    if problems and not found:
        raise Outage(problems[0])
    if not found:
        raise LocalError(
            "Give --checkpoint, --dossier or --bundle, or a file of `witness collect` as --witness."
        )
    rows = [row for each in found for row in each.subjects()]
    (checkpoint := scratch / "the collected file").write_bytes(dumps({"checkpoints": rows}))
    return Files(checkpoints=[checkpoint])


def _origins(bundle: Path | None, trust: Trust) -> list[str]:
    """What the run knows of the registry's origin, which names its folder among published files."""
    if trust.origin:
        return [trust.origin]
    if bundle:
        with suppress(Invalid):
            return [Bundle(bundle).origin()]
    return [FOUNDING_ORIGIN] if str(trust.registry_key) == FOUNDING_KEY else []
