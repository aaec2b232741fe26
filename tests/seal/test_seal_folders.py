"""One seal over a folder."""

import os
import shutil

import pytest

from witness import seal
from witness.seal import folder as folders

FILES = {
    "a.md": b"a",
    "deep/er/b.md": b"b",
    ".hidden": b"",
    "two\nlines %41 \x1b[2J": b"c",
    os.fsdecode(b"\xff"): b"d",
}


@pytest.fixture
def sealed(enrolled):
    for name, content in FILES.items():
        (enrolled.file / name).parent.mkdir(parents=True, exist_ok=True)
        (enrolled.file / name).write_bytes(content)
    made = enrolled.create(None, "--json").json
    assert made["keyed"] and len(enrolled.citizens.register("ada").seals) == 1
    return enrolled


def test_check_names_what_was_changed_added_and_removed(sealed):
    root = sealed.file
    assert sealed.check()[1] == 0
    assert seal.load_folder(root, "diary", sealed.policy()) == FILES
    (root / "deep/er/b.md").write_bytes(b"B")
    (root / "a.md").rename(root / "new.md")
    (root / "two\nlines %41 \x1b[2J").unlink()
    (root / os.fsdecode(b"\xff")).write_bytes(b"")
    expected = {
        "changed": ["deep/er/b.md", "\udcff"],
        "added": ["new.md"],
        "removed": ["a.md", "two\nlines %41 \x1b[2J"],
    }
    assert sealed.check("--json")[1] == 1 and sealed.result.json["changes"] == expected
    assert sealed.check()[1] == 1
    assert "changed 'deep/er/b.md'" in sealed.result.out and "\x1b" not in sealed.result.out
    with pytest.raises(seal.Quarantine) as raised:
        seal.verify(root, "diary", sealed.policy())
    assert raised.value.changes._asdict() == expected


def test_copy_matches_elsewhere_and_only_a_true_manifest_names_files(sealed, tmp_path):
    copy = shutil.copytree(sealed.file, tmp_path / "copy", copy_function=shutil.copyfile)
    policy, keys = sealed.policy(state_dir=tmp_path / "there"), sealed.key.parent

    def changes():
        with pytest.raises(seal.Quarantine) as raised:
            seal.verify(copy, "diary", policy, keys=keys)
        return raised.value.changes

    (copy / "extra").touch()
    assert changes() is None
    (copy / "extra").unlink()
    seal.verify(copy, "diary", policy, keys=keys)
    (copy / "extra").touch()
    assert changes().added == ["extra"]
    (manifest,) = tmp_path.glob("there/*/*.manifest")
    manifest.write_bytes(folders.read_folder(copy).manifest)
    assert changes() is None


@pytest.mark.parametrize("kind", ["file link", "folder link", "pipe"])
def test_link_or_pipe_is_never_followed_sealed_or_matched(sealed, tmp_path, kind):
    name = "deep" if kind == "folder link" else "a.md"
    outside = (sealed.file / name).rename(tmp_path / "outside")
    os.mkfifo(sealed.file / name) if kind == "pipe" else (sealed.file / name).symlink_to(outside)
    assert sealed.check()[1] == 1 and repr(name) in sealed.result.out
    refused = sealed.create(None)
    assert (refused.code, repr(name) in refused.err) == (2, True)
    assert len(sealed.citizens.register("ada").seals) == 1


def test_name_cannot_pose_as_lines_of_the_manifest(tmp_path):
    for name in ("one/a", "one/b"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    honest = folders.read_folder(tmp_path / "one").manifest
    (tmp_path / "two").mkdir()
    (tmp_path / "two" / f"a\n{honest.splitlines()[2].decode()}").touch()
    assert folders.read_folder(tmp_path / "two").manifest != honest


def test_manifest_in_the_folders_place_does_not_match(sealed):
    manifest = folders.read_folder(sealed.file).manifest
    shutil.rmtree(sealed.file)
    sealed.file.write_bytes(manifest)
    assert sealed.check()[1] == 4 and "cannot stand in" in sealed.result.out


def test_state_inside_the_folder_and_a_folder_past_the_limits_are_refused(sealed, monkeypatch):
    inside = ["--state-dir", sealed.file / "state"]
    assert "lies inside" in sealed.create(None, *inside).err and sealed.check(*inside)[1] == 2
    assert sealed.check()[1] == 0
    with monkeypatch.context() as patch:
        patch.setattr(folders, "MAX_ENTRIES", 3)
        assert "more than the limit" in sealed.create(None).err
    sealed.file.joinpath(*"d" * (folders.MAX_DEPTH + 2)).mkdir(parents=True)
    with pytest.raises(seal.Stop, match="more than the limit"):
        seal.load_folder(sealed.file, "diary", sealed.policy())


def test_a_link_that_leads_to_itself_raises_only_stop(enrolled):
    enrolled.file.symlink_to(enrolled.file.name)
    with pytest.raises(seal.Stop):
        seal.load_folder(enrolled.file, "diary", enrolled.policy())
    assert enrolled.create(None).code == 2


def test_a_seal_is_remembered_even_if_its_manifest_cannot_be_kept(sealed, tmp_path):
    state = "--state-dir", tmp_path / "state"
    assert sealed.check(*state, "--key", sealed.key)[1] == 0
    [manifest] = (tmp_path / "state").rglob("*.manifest")
    manifest.unlink()
    manifest.mkdir()
    (sealed.file / "a.md").write_bytes(b"A")
    made = sealed.create(None, *state, "--json")
    assert made.code == 0 and made.json["hash"] in manifest.with_suffix(".json").read_text()
