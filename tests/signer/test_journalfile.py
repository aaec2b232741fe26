"""The journal's file and the markers, without the checks that their callers make first."""

import os
from dataclasses import replace

import pytest

from tests.signer.host import KEY, POLLS, SHARED, Host
from witness.core.custody import Position, Reach
from witness.signer.journal import Journal
from witness.signer.journalfile import JournalFile
from witness.signer.marker import Marker, Named

KEYS = [KEY.public_key]
FIRST = Journal(Position("1f", 1), Reach.GIT)
SECOND = replace(FIRST, position=Position("1f", 2))


@pytest.fixture(params=["", SHARED], ids=["sqlite", "postgres"])
def file(tmp_path, request):
    made = JournalFile(Host(tmp_path, (request.param, 'public_dir = "www/witness"\n', POLLS)).open().config)
    made.replace(FIRST, KEY)
    made.mark(FIRST.position)
    return made


def test_marker_names_the_last_record_and_vouches_for_no_earlier_one(file):
    old = file.content()
    file.extend(SECOND, KEYS, KEY)
    file.mark(SECOND.position)
    file.announce("1f")
    assert (file.marker.read(), file.marker.noted().witness) == (
        Named(SECOND.position, file.end.digest[:16]),
        "",
    )
    assert file.scan(KEYS)[1]
    file.path.write_bytes(old)
    assert not file.scan(KEYS)[1]


@pytest.mark.parametrize(("run", "records"), [("1f", 2), ("2e", 1)])
def test_record_is_appended_only_to_its_own_run(file, run, records):
    news = replace(FIRST, position=Position(run, 2))
    foreseen = file.next_content(news, KEYS, KEY)
    file.extend(news, KEYS, KEY)
    assert (file.content(), file.end.records) == (foreseen, records)


@pytest.mark.parametrize("end", ["unknown", "spoiled"])
def test_journal_that_does_not_end_where_it_was_left_is_not_gone_on_from(file, end):
    file.extend(SECOND, KEYS, KEY)
    if end == "unknown":
        file.scan(KEYS)  # its marker is behind
    else:
        file.path.write_bytes(file.content()[:-1] + b"?")
    with pytest.raises(OSError, match="damaged while in use"):
        file.extend(replace(FIRST, position=Position("2e", 3)), KEYS, KEY)


def test_end_is_unknown_after_a_failed_append(file, monkeypatch):
    def fail(*_):
        raise OSError("no space")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "write", fail)
        file.extend(SECOND, KEYS, KEY)
    assert (file.end, file.has_changed) == (None, True)
    file.path.unlink()
    assert file.has_changed


def test_unmarking_leaves_no_marker(file, tmp_path):
    file.unmark()
    assert not any(Marker(tmp_path / folder).exists() for folder in ("state", "www/witness"))


def test_file_in_the_place_of_the_folder_holds_no_journal(file):
    file.path.parent.rename(file.path.parent.with_name("moved"))
    file.path.parent.touch()
    assert file.content() == b""
