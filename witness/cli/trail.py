"""`witness trail`: record an agent's run, anchor it at witnesses, and check it."""

import click

from witness.cli import _trail_check, _trail_setup, _trail_write
from witness.cli._trail_replay import capture


@click.group()
def command() -> None:
    """Keep a witnessed, tamper-evident trail of an agent's run.

    It needs no configuration. An intact trail proves neither that a decision was right nor that what was
    recorded is true.
    """


for each in (*_trail_setup.COMMANDS, *_trail_write.COMMANDS, capture, *_trail_check.COMMANDS):
    command.add_command(each)
