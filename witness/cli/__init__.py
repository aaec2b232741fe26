"""Internal. The `witness` command. Each module here without a leading underscore is one `command`."""

import gc
import importlib
import io
import os
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import click

from witness import __version__
from witness.core.encoding import printable
from witness.core.errors import Outage, WitnessError
from witness.system.files import cause

USAGE, OUTAGE, BUG, INTERRUPTED, PIPE_CLOSED = 2, 3, 70, 130, 141


class _Commands(click.Group):
    """Imports a command only when it is asked for, so that short ones start fast."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        from witness.cli._options import require_text

        return require_text(importlib.import_module(f"{__name__}.{cmd_name}").command)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click would exit 1, which here means `diverged`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(PIPE_CLOSED)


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
    except click.ClickException as error:
        error.show()
        return USAGE
    except (click.Abort, KeyboardInterrupt):
        return INTERRUPTED
    except (WitnessError, OSError) as error:
        click.echo(
            "witness: " + "\n".join(printable(line, 2000) for line in cause(error).split("\n")), err=True
        )
        return OUTAGE if isinstance(error, Outage) else USAGE
    except Exception:
        traceback.print_exc()
        click.echo("witness: this is a bug in witness-node, and no finding about any log.", err=True)
        return BUG
    return code if isinstance(code, int) else 0


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A short command would spend a tenth of its time searching its own imports for garbage, twice.
    gc.set_threshold(200_000)
    code = execute(sys.argv[1:])
    gc.freeze()
    sys.exit(code)
