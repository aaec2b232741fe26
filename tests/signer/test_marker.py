"""Telling a folder from its copy."""

import os
import shutil
from pathlib import Path

import pytest

from witness.core.custody import Position
from witness.signer.marker import Marker, Named, Pair
from witness.system.libc import birth_time


def named(batch, digest="", run="1f"):
    return Named(Position(run, batch), digest)


@pytest.fixture
def marker(tmp_path):
    made = Marker(tmp_path, Pair("key", "/store"))
    made.move(named(3, "ab"))
    return made


@pytest.mark.parametrize(
    ("marker", "record", "vouches"),
    [
        (named(3), named(3), True),
        (named(3), named(4), True),
        (named(3), named(2), False),
        (named(3), named(4, run="2e"), False),
        (named(3), named(3, "ab"), False),
        (named(3, "ab"), named(3, "cd"), False),
        (named(3, "ab"), named(0, "ab", "2e"), True),
    ],
)
def test_marker_vouches_for_its_own_record_and_later_ones_of_its_run(marker, record, vouches):
    assert marker.vouches_for(record) == vouches


def test_marker_moves_by_its_name_alone(tmp_path, marker):
    inode = (tmp_path / ".marker/1f-3-ab").stat().st_ino
    os.link(tmp_path / ".marker/1f-3-ab", tmp_path / "keeps-the-inode-in-use")
    for batch, mover in enumerate([marker, Marker(tmp_path), marker, marker], 4):
        mover.move(named(batch))
        assert (tmp_path / f".marker/1f-{batch}-").stat().st_ino == inode
    assert Marker(tmp_path).read() == Named(Position("1f", 7))
    assert sorted(path.name for path in (tmp_path / ".marker").iterdir()) == [".gitignore", ".pair", "1f-7-"]
    assert (tmp_path / ".marker/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize("copy", [shutil.copy2, os.link])
def test_copy_is_no_marker_until_it_is_renewed(tmp_path, marker, copy):
    shutil.copytree(tmp_path / ".marker", tmp_path / "copy/.marker", copy_function=copy)
    (tmp_path / "copy/.marker.draft/left-by-a-crash").mkdir(parents=True)
    other = Marker(tmp_path / "copy")
    assert (other.exists(), other.read(), other.noted()) == (True, None, ("key", "/store"))
    other.move(named(4))
    assert [path.name for path in (tmp_path / "copy").iterdir()] == [".marker"]
    assert (other.read(), other.noted(), marker.read()) == (named(4), ("", ""), named(3, "ab"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_text("1 2 3\n"),
        lambda path: path.with_name("1f-2-").touch(),
        lambda path: path.rename(path.with_name("junk")),
        lambda path: path.unlink(),
        lambda path: path.unlink() or path.mkdir(),
        lambda path: shutil.rmtree(path.parent),
    ],
)
def test_marker_that_was_read_as_spoiled_is_made_anew(tmp_path, marker, spoil):
    spoil(tmp_path / ".marker/1f-3-ab")
    assert marker.read() is None
    marker.move(named(4))
    assert marker.read() == named(4)


def test_missing_marker_says_nothing(tmp_path, marker):
    os.utime(tmp_path / ".marker", (0, (tmp_path / ".marker").stat().st_mtime - 1000))
    assert 999 < marker.age() < 2000
    for _ in range(2):
        marker.remove()
    (tmp_path / "file").touch()
    for each in (marker, Marker(tmp_path / "file")):
        assert (each.exists(), each.read(), each.noted(), each.age(), each.former_partner()) == (
            False,
            None,
            None,
            0,
            "",
        )


@pytest.mark.parametrize("text", ["{", "7"])
def test_damaged_note_of_the_pair_says_nothing(tmp_path, marker, text):
    (tmp_path / ".marker/.pair").write_text(text)
    assert marker.noted() is None


@pytest.mark.parametrize(
    ("ours", "theirs", "partner", "unmarked"),
    [
        ("key", "key", "/new", True),
        ("key", "key", "the same", False),
        ("other", "other", "/new", False),
        ("key", "other", "/new", False),
    ],
)
def test_former_partner_of_the_same_witness_is_unmarked(tmp_path, ours, theirs, partner, unmarked):
    (old := tmp_path / "old").mkdir()
    Marker(old, Pair(theirs, str(tmp_path))).move(named(1))
    Marker(tmp_path, Pair("key", str(old))).move(named(1))
    marker = Marker(tmp_path, Pair(ours, str(old) if partner == "the same" else partner))
    marker.unmark_former_partner()
    assert (Marker(old).exists(), marker.former_partner(), marker.noted().witness) == (
        not unmarked,
        "",
        "key",
    )


@pytest.mark.parametrize("partner", ["digest", "{}/gone"])
def test_former_partner_that_is_no_folder_is_forgotten(tmp_path, monkeypatch, partner):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "digest").mkdir()
    (bystander := Marker(tmp_path / "digest", Pair("key", ""))).move(named(1))
    Marker(tmp_path, Pair("key", partner.format(tmp_path))).move(named(1))
    (marker := Marker(tmp_path, Pair("key", "/new"))).unmark_former_partner()
    assert (bystander.exists(), marker.noted()) == (True, ("key", "/new"))


def test_former_partner_that_cannot_be_unmarked_is_remembered(tmp_path):
    (old := tmp_path / "old").mkdir()
    Marker(old, Pair("key", "")).move(named(1))
    (old / ".marker").symlink_to((old / ".marker").rename(old / "elsewhere"))  # which rmtree refuses
    Marker(tmp_path, Pair("key", str(old))).move(named(1))
    (marker := Marker(tmp_path, Pair("key", "/new"))).unmark_former_partner()
    assert marker.former_partner() == str(old)


def test_new_marker_is_on_the_disk_before_it_takes_its_place(tmp_path, monkeypatch):
    def note(descriptor):
        path = Path(f"/proc/self/fd/{descriptor}").resolve()
        synced.append((str(path.relative_to(tmp_path)), path.is_file() and path.read_text()))

    synced = []
    monkeypatch.setattr(os, "fsync", note)
    Marker(tmp_path).renew(named(1))
    path = tmp_path / ".marker/1f-1-"
    identity = f"{path.stat().st_ino} {birth_time(path)} {path.parent.stat().st_ino}\n"
    assert synced[-3:] == [(".marker.draft/1f-1-", identity), (".marker.draft", False), (".", False)]
