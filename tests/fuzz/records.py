"""Targets for what a node recovers from: the journal, a marker, `state.json`, a backup and a public copy."""

import gzip
import io
import os
import re
import shutil
import tarfile
from functools import cache
from itertools import accumulate

from tests.fuzz.keys import keeping
from tests.fuzz.mutate import dump, parsed
from tests.fuzz.scene import AGENT, BOB, NOW, SCENE, evidence
from tests.fuzz.table import saved, target
from tests.sim.world import SimNetwork, VirtualClock
from witness.admin import restore
from witness.core.custody import ChainMark, Position, Reach
from witness.core.errors import Invalid, LocalError
from witness.core.findings import Kind
from witness.publish import state
from witness.publish.readback import ReadBack
from witness.signer import journal
from witness.signer.journal import Journal
from witness.signer.marker import FOLDER, Marker, Named
from witness.store.incidents import Incident
from witness.store.logs import LogState
from witness.system.http import Response


def _batch(number, *heads):
    origin = SCENE.registry.origin
    marks = {head.log: LogState(head, (1, bytes(32)), NOW) for head in heads}
    chains = {origin: ChainMark(origin, number, f"{number:064}")}
    return Journal(
        Position("0a", number), Reach.DIRECT, False, number == 2, "", BOB.public_key, marks, chains
    )


_BATCHES = [_batch(1, SCENE.old, SCENE.ledger), _batch(2, SCENE.log.head()), _batch(3, SCENE.new)]


def _journal(signer):
    content, end = b"", None
    for batch in _BATCHES:
        text, end = journal.seal(batch, end, signer)
        content += text
    return content


@target(
    lambda: [_journal(BOB), _journal(BOB).replace(b"\n", b"\r\n"), _journal(BOB)[:-9]],
    refused=[_journal(AGENT), _journal(BOB).partition(b"\n")[2]],
    refusals=(),
)
def journal_file(data):
    """It gives only what we signed, and counts as whole only with all that came before its last record."""
    scan = journal.scan(data, [BOB.public_key])
    if found := scan.read():
        assert set(found.claims) <= {claim for batch in _BATCHES for claim in batch.claims}
    if scan.end:
        assert found in accumulate(_BATCHES, Journal.then) and found.position == scan.end.position
    if scan.end and not scan.torn:
        text, end = journal.seal(_batch(4), scan.end, BOB)
        assert journal.scan(data + text, [BOB.public_key]).end.position == end.position
    return scan.end


def _file_name(name):
    """One that stays in its folder."""
    raw = str(name).encode(errors="replace").replace(b"/", b"_").replace(b"\0", b"_")[:200]
    return os.fsdecode(raw) if raw.strip(b".") else "_"


_MARKED = {"name": "0a-7-ff", "content": None, "files": [".gitignore"], "folders": []}


@target(
    lambda: [_MARKED, _MARKED | {"name": "0a-0-"}],
    refused=[_MARKED | {"content": "1 2 3\n"}, _MARKED | {"files": ["0a-6-"]}, _MARKED | {"folders": ["a"]}],
    refusals=(),
    runs=100,
)
def marker_folder(data, folder):
    """A real marker is renamed, rewritten or given company. No copy counts, and a new one can be made."""
    match parsed(data):
        case {"name": name, "content": content, "files": list(files), "folders": list(folders)}:
            name, marks = _file_name(name), folder / "very" / FOLDER
        case _:
            return False
    marks.parent.mkdir()
    Marker(marks.parent).renew(Named(Position("0", 0)))
    (marks / "0-0-").rename(marks / name)
    if content is not None:
        saved(marks, name, str(content).encode(errors="replace"))
    for other in map(_file_name, files[:20]):
        (marks / other).touch()
    for other in {*map(_file_name, folders[:20])} - {path.name for path in marks.iterdir()}:
        (marks / other).mkdir()

    marker = Marker(marks.parent)
    if named := marker.read():
        run, batch, digest = name.split("-")
        assert named == Named(Position(run, int(batch)), digest) and content is None
        assert {path.name for path in marks.iterdir()} == {name, ".gitignore", ".pair"}
    assert Marker(shutil.copytree(marks.parent, folder / "copy")).read() is None
    marker.move(later := Named(Position("0b", 8), "ee"))
    assert Marker(marks.parent).read() == later
    return named


@cache
def _state():
    log = SCENE.new.log
    fork = Incident(id="a", topic=Kind.SPLIT_VIEW, kind=Kind.SPLIT_VIEW, log=log, detail="é", opened_at=NOW)
    return state.State(
        incidents=[fork],
        evidence={"a": [dump(evidence()[0]).decode()]},
        retirements=[(SCENE.ledger.log, 1)],
        questions=[],
        alerts=[],
        values={f"polled-size/{log}": 6},
    )


def _state_file(signer):
    return b"".join(state.seal(7, state.body_of(_state()), signer))


@target(lambda: [_state_file(BOB)], refused=[_state_file(AGENT)], refusals=(Invalid, LocalError))
def state_file(data, folder):
    with keeping("\0"):
        published = state.read_state(saved(folder, state.FILE, data), [BOB.public_key])
    assert (published.rev, published.state, published.journal) == (7, _state(), None)
    return True


_MEMBERS = [
    {"name": "state", "type": "5"},
    {"name": "witness.toml", "content": "[node]\n"},
    {"name": "state/witness.db", "content": "a store"},
    {"name": "public/journal.jsonl", "content": "{}\n"},
    {"name": "public/registry.example/2027-01-15.jsonl", "content": "{}\n"},
]
_LEFT_OUT = [
    {"name": "public/../../beside", "content": "x"},
    {"name": "/public/beside", "content": "x"},
    {"name": "public/.marker/0a-1-", "content": "1 2 3\n"},
    {"name": "public/link", "type": "2", "link": "../.."},
    {"name": "public/link/beside", "content": "x"},
    {"name": "public/hard", "type": "1", "link": "state/witness.db"},
]


def _tar(members, root=""):
    """Names that begin with a slash are put under `root`."""
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w") as archive:
        for member in members:
            name, link = (re.sub("^/", f"{root}/", member.get(key, "")) for key in ("name", "link"))
            info, content = tarfile.TarInfo(name), member.get("content", "").encode()
            info.type, info.linkname, info.size = member.get("type", "0").encode(), link, len(content)
            archive.addfile(info, io.BytesIO(content))
    return made.getvalue().rstrip(b"\0") + bytes(1536)


def _unpacked(archive, folder):
    """Only plain files come out, none of them hidden, and none outside the folder that was named."""
    (into := folder.joinpath(*"abcdefgh")).mkdir(parents=True)
    path = saved(folder, "backup", archive)
    before = {*folder.rglob("*")}
    try:
        with keeping("\0"):
            restore.unpack(path, into)
    finally:
        for made in {*folder.rglob("*")} - before:
            parts = made.relative_to(into).parts
            assert parts[0] in ("witness.toml", "state", "public") and not made.is_symlink()
            assert not any(part.startswith(".") for part in parts)
    return {
        path.relative_to(into).as_posix(): path.read_bytes() for path in into.rglob("*") if path.is_file()
    }


@target(lambda: [gzip.compress(_tar(_MEMBERS), mtime=0)], refusals=(LocalError,), runs=60)
def backup_archive(data, folder):
    """A damaged backup is never taken for a whole one."""
    assert _unpacked(data, folder) == {each["name"]: each["content"].encode() for each in _MEMBERS[1:]}
    return True


@target(lambda: [_tar(_MEMBERS)], refusals=(LocalError,), runs=60)
def backup_tar(data, folder):
    return _unpacked(gzip.compress(data, 1), folder)


@target(
    lambda: [_MEMBERS, _MEMBERS + _LEFT_OUT], refused=[_MEMBERS[:2]], refusals=(LocalError, OSError), runs=60
)
def backup_members(data, folder):
    """The command reports an `OSError`, as for a name that is too long, as it does a full disk."""
    try:
        archive = _tar(parsed(data)[:50], folder)
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
    return dump(parsed(data)).count(b"..") <= 8 and _unpacked(gzip.compress(archive, 1), folder)


def _index(*names):
    return {"seq": 2, "days": [{"file": name, "bytes": 2, "lines": 1} for name in names]}


@target(
    lambda: [_index("2027-01-14.jsonl", "2027-01-15.jsonl")],
    refused=[_index("../2027-01-15.jsonl", "2027-01-15.jsonl/../../beside")],
    refusals=(),
)
async def read_back_index(data, folder):
    """Nobody signed it, so it can make us ask for and write day files of its own folder, and nothing else."""
    asked, into, public = [], folder / "copy" / "files", folder / "public"

    async def serve(request):
        asked.append(request.url.removeprefix("https://copy.example/witness/"))
        return Response(200, data if request.url.endswith("/index.json") else b"{}")

    for made in (into, public / "registry.example"):
        made.mkdir(parents=True)
    ours = saved(public / "registry.example", "2027-01-14.jsonl", b"[]")
    http = SimNetwork({"https://copy.example": serve})
    reader = ReadBack("https://copy.example/witness", public, ["registry.example"], 60, http, VirtualClock())
    await reader.download(into, whole=True)

    days = [name for name in asked if re.fullmatch(r"registry\.example/[0-9-]{10}\.jsonl", name)]
    assert (
        len(asked) - len(days) == 5
    )  # the journal, the state, the rotations, the latest lines and the index
    assert {path for path in folder.rglob("*") if path.is_file()} == {ours, *(into / name for name in asked)}
    return days
