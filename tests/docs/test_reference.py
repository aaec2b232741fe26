"""The reference pages that `make docs` generates, and the descriptions in the code that they come from."""

import re
import tomllib

import click
import pytest

from tests.support.command import witness
from tests.support.outside import ROOT
from tools import reference
from tools.reference import commands, configuration
from witness.config.values import Duration, Section


def test_the_committed_pages_are_current():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale: run `make docs`"


def test_each_command_and_section_has_the_heading_that_guides_link_to():
    assert {"## witness once", "## witness trail record", "## Exit codes"} <= set(commands.page().split("\n"))
    assert {"## `[node]`", "## `[[registry]]`", "## `[about]`"} <= set(configuration.page().split("\n"))


def described(**settings):
    return commands.describe(click.Context(click.Command("try", **settings), info_name="try"))


@pytest.mark.parametrize(
    ("settings", "lacking"),
    [
        ({}, "try"),
        ({"help": "Try.", "params": [click.Option(["--hard"], is_flag=True)]}, "--hard of try"),
        ({"help": "Try.", "params": [click.Option(["--tries"], help="Default: 3.")]}, "--tries TEXT of try"),
        ({"help": "Try.", "params": [click.Argument(["file"])]}, "FILE of try"),
    ],
)
def test_a_command_option_or_argument_without_a_description_is_refused(settings, lacking):
    with pytest.raises(ValueError, match=f"^{lacking} has .*no description"):
        described(**settings)


def test_an_options_default_and_variable_are_read_from_click():
    option = click.Option(["--wait", "-w"], default="5s", envvar="WAIT", help="Only with --slow.")
    command = described(help="Try it.\n\nExits 3 if\nit fails.", params=[option])
    assert (command.description, command.exits) == (["Try it."], "Exits 3 if it fails.")
    assert command.parameters == [
        commands.Parameter("--wait, -w TEXT", "`$WAIT`, or else `5s`", "Only with `--slow`.")
    ]


def test_an_option_is_shared_only_where_it_has_the_same_meaning():
    out, needed = (commands.Parameter("--out FILE", default, "Where.") for default in ("", "required"))
    other, rare = commands.Parameter("--out FILE", "", "Whence."), commands.Parameter("--all", "", "All.")
    assert commands.shared([other, other, other, out, out, out, needed, rare, rare]) == [out]


def test_the_page_names_every_option_of_each_command_in_its_section():
    sections = dict(re.findall(r"(?ms)^## (witness [^\n]*)(.*?)(?=^## |\Z)", commands.page()))
    for command in list(map(commands.describe, commands.contexts()))[1:]:
        for each in command.parameters:
            assert f"`{each.name}`" in sections[command.path], command.path


class Described(Section, frozen=True, kw_only=True):
    name: str
    """What it is
    called."""
    pause: Duration = Duration(90)
    """How long to rest."""
    tries: int | None = None
    """How often. Default: for ever."""


class Undescribed(Section, frozen=True, kw_only=True):
    pause: Duration = Duration(90)
    tries: int = 3
    """How often."""


def test_a_keys_type_default_and_description_are_read_from_its_field():
    assert [
        (key.name, key.type, key.default, key.description) for key in configuration.keys_of(Described)
    ] == [
        ("name", "text", "required", "What it is called."),
        ("pause", "duration", '`"90s"`', "How long to rest."),
        ("tries", "integer", "for ever", "How often."),
    ]


def test_a_key_without_a_description_is_refused():
    with pytest.raises(ValueError, match=r"Undescribed\.pause has no description"):
        configuration.keys_of(Undescribed)


def test_the_example_configuration_shows_every_key():
    text = (ROOT / "config/witness.toml").read_text()
    example = tomllib.loads(re.sub(r"(?m)^# (?:or | +with )?(\[|\w+ = )", r"\1", text))
    for section in configuration.sections():
        tables = example[section.name] if section.header.startswith("[[") else [example[section.name]]
        assert {key for table in tables for key in table} == {key.name for key in section.keys}


def test_help_gives_each_default_and_says_what_may_be_repeated():
    for context in commands.contexts():
        assert not context.command.epilog, "the reference would lack it"
        for option in [each for each in context.command.params if isinstance(each, click.Option)]:
            shown, place = option.get_help_record(context)[1], f"{context.command_path} {option.opts[0]}"
            assert ("Repeatable" in shown) == option.multiple, place
            assert not option.to_info_dict()["default"] or "default: " in shown.lower(), place


def test_no_list_of_commands_cuts_a_summary_short_in_80_columns():
    groups = [each for each in commands.contexts() if isinstance(each.command, click.Group)]
    assert len(groups) >= 10
    for context in groups:
        context.terminal_width = 78
        listed = context.get_help().partition("\nCommands:\n")[2]
        assert listed and "..." not in listed, listed


def test_help_works_without_a_configuration():
    done = witness("trail", "record", "-h")
    assert done.code == 0 and "The trail's folder." in done.out
