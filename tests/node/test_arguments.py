"""Arguments that are not text, or are empty, as a shell passes them on."""

import os

import click
import pytest

from tests.support.command import witness
from witness.cli import cli

NOT_TEXT = os.fsdecode(b"\xff")


def parameters(command=cli, path=()):
    for param in command.params:
        if not getattr(param, "is_flag", False):
            yield pytest.param(param, id=" ".join([*path, param.name]))
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from parameters(command.get_command(None, name), (*path, name))


@pytest.mark.parametrize("param", [*parameters()])
def test_only_a_files_name_and_another_programs_argument_may_be_any_bytes(param, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if (
        isinstance(param.type, click.Path)
        or param.type is click.UNPROCESSED
        or "FILE" in (param.metavar or "")
    ):
        path = tmp_path / NOT_TEXT
        path.touch() if getattr(param.type, "file_okay", True) else path.mkdir()
        assert os.fspath(param.type.convert(NOT_TEXT, param, None)).endswith(NOT_TEXT)
    else:
        with pytest.raises(click.BadParameter):
            param.type.convert(NOT_TEXT, param, None)


@pytest.mark.parametrize("words", [["show"], ["resolve"], ["resolve", "0123456789", "--note"]])
def test_it_is_a_usage_error_that_names_the_argument(witnesses, words):
    result = witnesses.add()("incidents", *words, NOT_TEXT)
    assert (result.code, "is not UTF-8 text" in result.err, "Traceback" in result.err) == (2, True, False)


@pytest.mark.parametrize("source", [NOT_TEXT, f"http://127.0.0.1:{{port}}/{NOT_TEXT}"], ids=["file", "url"])
def test_a_source_with_such_a_name_is_no_bug(port, source):
    result = witness("compare", *[source.format(port=port)] * 2)
    assert (result.code in (2, 3), "Traceback" in result.err) == (True, False)


@pytest.mark.parametrize(
    "words",
    [
        ["trail", "init", ""],
        ["init", "--log", "sigsum", "--watch-only", "--alert", ""],
        ["seal", "enrol", "--handle", "ada", "--registry", "http://127.0.0.1:{port}", "--key", ""],
        ["seal", "enrol", "--handle", "ada", "--registry", "http://127.0.0.1:{port}", "--key", "."],
    ],
    ids=["folder", "url", "file", "folder for a file"],
)
def test_an_unset_variable_is_neither_the_current_folder_nor_no_option(words, port, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    result = witness(*(word.format(port=port) for word in words))
    assert (result.code, "Invalid value" in result.err, [*here.iterdir()]) == (2, True, [])
