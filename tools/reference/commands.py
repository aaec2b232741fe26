"""docs/reference/commands.md, from the click commands."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import click

import witness.cli
from tools.reference.markdown import paragraphs, render, split_default
from witness.core.findings import Level
from witness.verify.report import Verdict

_OPTION = re.compile(r"(`[^`]*`)|(?<![\w-])(--[a-z][a-z-]*|\$[A-Z_]+|\{\w+\}|\[\[?\w+\]\]?|\*)")


@dataclass(frozen=True)
class Parameter:
    name: str
    default: str
    description: str

    @property
    def optional(self) -> "Parameter":
        return replace(self, default="") if self.default == "required" else self


@dataclass(frozen=True)
class Command:
    path: str
    usage: str
    description: list[str]
    exits: str  # the paragraph of its help that begins "Exits"
    parameters: list[Parameter]
    subcommands: list[str]

    @property
    def summary(self) -> str:
        return self.description[0].partition(". ")[0].removesuffix(".")

    @property
    def needs_section(self) -> bool:
        """The index says all there is to say of a group that only holds its subcommands."""
        return not self.subcommands or bool(self.parameters) or self.description != [f"{self.summary}."]


def page() -> str:
    root, *others = map(describe, contexts())
    return render(
        "commands.md.jinja",
        root=root,
        commands=others,
        shared=shared(each for command in others for each in command.parameters),
        cli=witness.cli,
        Level=Level,
        Verdict=Verdict,
    )


def shared(parameters: Iterable[Parameter]) -> list[Parameter]:
    """The options to describe once: of each name, the commonest meaning, if three commands have it."""
    uses = Counter(each.optional for each in parameters if each.name.startswith("--"))
    commonest = {each.name: each for each, count in reversed(uses.most_common()) if count >= 3}
    return [commonest[name] for name in sorted(commonest)]


def contexts(context: click.Context | None = None) -> Iterator[click.Context]:
    """Of `witness` and of every command below it, each before its subcommands."""
    root = witness.cli.cli
    context = context or click.Context(root, info_name="witness", **root.context_settings)
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            if command := group.get_command(context, name):
                yield from contexts(click.Context(command, context, name))


def describe(context: click.Context) -> Command:
    command, path = context.command, context.command_path
    text = [each if each.startswith("```") else _with_code(each) for each in paragraphs(command.help, path)]
    exits = [each for each in text if each.startswith("Exits ")]
    arguments_first = sorted(command.params, key=lambda each: isinstance(each, click.Option))
    return Command(
        path,
        " ".join([path, *command.collect_usage_pieces(context)]).replace(" [OPTIONS]", ""),
        [each for each in text if each not in exits],
        " ".join(exits),
        [_parameter(each, context) for each in arguments_first],
        command.list_commands(context) if isinstance(command, click.Group) else [],
    )


def _parameter(parameter: click.Parameter, context: click.Context) -> Parameter:
    facts, name = parameter.to_info_dict(), parameter.make_metavar(context)
    if isinstance(parameter, click.Option):
        spellings = ", ".join([*parameter.opts, *parameter.secondary_opts])
        name = spellings if parameter.is_flag else f"{spellings} {name}"
    help = " ".join(paragraphs(facts.get("help"), f"{name} of {context.command_path}"))
    description, default = split_default(_with_code(help))
    if not description:
        raise ValueError(f"{name} of {context.command_path} has a default, but no description")
    if parameter.required:
        default = "required"
    elif facts["default"]:
        default = f"`{facts['default']}`"
    if parameter.envvar:
        default = ", or else ".join(filter(None, [f"`${parameter.envvar}`", default]))
    if isinstance(parameter.type, click.IntRange) and parameter.type.max:
        description += f" From {parameter.type.min:,} to {parameter.type.max:,}."
    return Parameter(name, default, description)


def _with_code(text: str) -> str:
    """Help is written for a terminal, where options, variables and sections stand bare."""
    return _OPTION.sub(lambda found: found[1] or f"`{found[2]}`", text)
