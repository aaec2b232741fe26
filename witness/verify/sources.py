"""Where a witness's lines are: a file, a folder or a URL. Every offline command reads them through here."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.errors import Invalid, Outage
from witness.evidence.published import pages_among, pages_in
from witness.f916.witness_rotation import ROTATIONS_FILE, Rotation, read_record, record_text
from witness.system.clock import Clock
from witness.system.files import cause, read_text
from witness.system.http import Http
from witness.system.urls import origin_of
from witness.verify.download import download

# What a node keeps beside its day files. So are all names that begin with a dot.
_NO_LINES = frozenset({"journal.jsonl", "receipts", "evidence", "set-aside"})


def is_url(source: str) -> bool:
    return source.strip().lower().startswith(("http://", "https://"))


def shown(source: str) -> str:
    """Without what may be a secret."""
    try:
        return origin_of(source) if is_url(source) and set(source) & set("?@") else source
    except Invalid:
        return "a malformed URL"


def files_in(source: Path) -> list[Path]:
    """A file, or the day files and feeds in a folder and below it. Raises `Invalid` if there is none."""
    if not source.is_dir():
        return [source]
    if not (paths := sorted(path for path in _below(source) if path.suffix.lower() == ".jsonl")):
        raise Invalid(f"the folder {source} holds no .jsonl file")
    return paths


def rotations_near(source: Path) -> set[Rotation]:
    """From the records in a folder and below it, or in the `public_dir` that a day file lies in.

    Both keys sign a rotation, so it holds wherever it is found.
    """
    place = source.resolve()
    paths = [folder / ROTATIONS_FILE for folder in place.parents[: 1 if place.is_dir() else 2]]
    paths += [path for path in _below(source) if path.name == ROTATIONS_FILE]
    found: set[Rotation] = set()
    for path in paths:
        with suppress(Invalid, OSError):
            found.update(read_record(read_text(path)) if path.is_file() else ())
    return found


def evidence_near(source: Path) -> list[Path]:
    """The pages of evidence beside a file, or in a folder and below it."""
    return pages_among(_below(source)) if source.is_dir() else pages_in(source.parent)


async def gather(
    http: Http, sources: Sequence[str], folder: Path, now: int, origins: Iterable[str]
) -> dict[int, str]:
    """Copy each source into a subfolder named by its number, from 1. Gives the cause for each that failed.

    `origins` are the registries whose folders to look for, where a URL names a whole `public_dir`.
    """
    problems, origins = {}, list(origins)
    for number, source in enumerate(sources, 1):
        place = folder / str(number)
        shutil.rmtree(place, ignore_errors=True)
        place.mkdir(parents=True)
        try:
            if is_url(source):
                await download(http, source.strip(), place, now, origins)
            else:
                _copy(Path(source), place)
        except (Outage, Invalid) as error:
            shutil.rmtree(place)  # what is missing may be a refusal, so the rest must not count
            problems[number] = str(error)
    return problems


def explained(problems: dict[int, str], sources: Sequence[str]) -> list[str]:
    return [f"witness {shown(sources[number - 1]).strip()}: {text}" for number, text in problems.items()]


def given_names(folder: Path, sources: Sequence[str]) -> dict[str, str]:
    """What to call the copies that `gather` made in `folder`: what the caller did. The longer come first."""
    names: dict[str, str] = {}
    for number, source in enumerate(sources, 1):
        place, path = folder / str(number), Path(source)
        if is_url(source):
            url = shown(source).strip()
            names |= {f"{place}/feed.jsonl": url, f"{place}/": f"{url}, "}
        elif path.is_dir():
            names[f"{place}/"] = f"{path}/"
        else:
            names |= {str(place / _copy_name(path)): str(path), f"{place}/": f"{path.parent}/"}
    return names


@contextmanager
def downloaded(urls: Sequence[str], origins: Iterable[str]) -> Iterator[tuple[Path, dict[int, str]]]:
    """`gather` into a temporary folder, for a command that has no client of its own."""

    async def work(folder: Path) -> dict[int, str]:
        from witness.system.client import Client

        async with Client() as http:
            return await gather(http, urls, folder, Clock().now(), origins)

    with TemporaryDirectory(prefix="witness-urls-") as scratch:
        folder, problems = Path(scratch, "downloads"), {}
        if urls:
            from witness.system.blocking import run_to_end

            problems = run_to_end(work(folder))
        yield folder, problems


def _below(folder: Path) -> Iterator[Path]:
    def wanted(name: str) -> bool:
        return name not in _NO_LINES and not name.startswith(".")

    for parent, folders, names in os.walk(folder):
        folders[:] = filter(wanted, folders)
        yield from (path for name in names if wanted(name) and (path := Path(parent, name)).is_file())


def _copy_name(file: Path) -> str:
    name = f"{file.stem.lstrip('.')}.jsonl"
    return "feed.jsonl" if name in _NO_LINES else name


def _copy(source: Path, folder: Path) -> None:
    for path in (*files_in(source), *evidence_near(source)):
        if source.is_dir():
            copy = folder / path.relative_to(source)
        else:
            copy = folder / (_copy_name(path) if path == source else path.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        try:
            original = path.open("rb")
        except OSError as error:
            raise Invalid(f"cannot read {cause(error)}") from None
        with original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)
    if rotations := rotations_near(source):
        (folder / ROTATIONS_FILE).write_bytes(record_text(sorted(rotations, key=lambda each: each.starts_at)))
