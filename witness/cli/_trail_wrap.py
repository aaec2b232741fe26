"""`witness trail wrap`: record the tool calls that an MCP client makes to a stdio server."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from witness.cli._options import DURATION
from witness.cli._trail_options import folder_argument


@click.command()
@folder_argument
@click.argument("server", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--actor", default="agent", show_default=True, help="Who makes the calls. It is not encrypted.")
@click.option("--anchor-every", type=DURATION, help="Also anchor on this timer, and at the end.")
def wrap(path: Path, server: Sequence[str], actor: str, anchor_every: float | None) -> int:
    """Run COMMAND, an MCP server on stdio, and record every tool call. Give the client this in its place.

    A call that cannot be recorded is refused. Exits as the server does, or 4 if that is 0 and the
    recording is incomplete.
    """
    from witness.cli._trail_output import UNPROVEN
    from witness.trail import Trail
    from witness.trail.recording import Recording
    from witness.trail.relay import relay

    trail = Trail(path)
    with nullcontext() if anchor_every is None else trail.anchoring(anchor_every):
        recording = Recording(trail, f"mcp {Path(server[0]).name}", actor)  # its arguments may hold a token
        status = relay(server, recording, actor)
    return status or (UNPROVEN if recording.gaps else 0)
