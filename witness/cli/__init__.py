"""Internal. The `witness` command. Each module here without a leading underscore is one `command`."""

import gc
import importlib
import io
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Outage, WitnessError
from witness.system.files import cause

USAGE, OUTAGE, BUG, INTERRUPTED, PIPE_CLOSED = 2, 3, 70, 130, 141


@contextmanager
def _closed_pipe_exits() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # click would exit 1, which here means `diverged`
        sys.exit(PIPE_CLOSED)


class _Commands(click.Group):
    """Imports a command only when it is asked for, so that short ones start fast."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        from witness.cli._options import require_text

        return require_text(importlib.import_module(f"{__name__}.{cmd_name}").command)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _closed_pipe_exits():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _closed_pipe_exits():
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    envvar="WITNESS_CONFIG",
    default="witness.toml",
    metavar="FILE",
    help="The node's configuration. Default: $WITNESS_CONFIG, or ./witness.toml.",
)
@click.version_option(__version__, message="witness-node %(version)s")
@click.pass_context
def cli(ctx: click.Context, config: Path) -> None:
    """An independent witness and gossip monitor for transparency logs.

    \b
    To see it work       witness demo
    To run a witness     witness init, then witness run
    To check a record    witness fetch, witness verify
    To gather a quorum   witness collect
    To build an agent    witness seal, witness trail

    `witness COMMAND --help` describes each.
    """
    ctx.obj = config


def execute(arguments: list[str]) -> int:
    """The exit code of one command. No failure gives 1, which means `diverged`."""
    try:
        code = cli.main(arguments, "witness", standalone_mode=False)
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except Exception as error:
        with suppress(OSError):  # standard error may be on the full disk too
            _show(error)
        if isinstance(error, click.ClickException | WitnessError | OSError):
            return OUTAGE if isinstance(error, Outage) else USAGE
        return BUG
    return code if isinstance(code, int) else 0


def _show(error: Exception) -> None:
    if isinstance(error, click.ClickException):
        error.show()
    elif isinstance(error, WitnessError | OSError):
        lines = (printable(line, 2000) for line in cause(error).split("\n"))
        click.echo("witness: " + "\n".join(lines), err=True)
    else:
        traceback.print_exception(error)
        click.echo("witness: this is a bug in witness-node, and no finding about any log.", err=True)


def _drop_unwritten() -> None:
    """Python would try to write it once more as it ends, and then exit 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A short command would spend a tenth of its time searching its own imports for garbage, twice.
    gc.set_threshold(200_000)
    try:
        code = execute(sys.argv[1:])
    finally:
        _drop_unwritten()
    gc.freeze()
    sys.exit(code)
