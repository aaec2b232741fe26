from pathlib import Path

import click

from witness.cli._options import PATH, config_path, json_option
from witness.cli._output import say


@click.command("restore")
@click.argument("file", type=PATH, help="An archive from `witness backup`.")
@json_option
def command(file: Path, as_json: bool) -> int:
    """Bring a witness back from a backup.

    Stop every node with this key first. It puts back what is missing or damaged, and replaces nothing
    newer. Then it does what `witness store adopt` does: it asks the publishers and the peers, and says whom
    it could not ask.
    """
    from tempfile import TemporaryDirectory

    from witness.admin import restore
    from witness.cli._adopting import ask_and_adopt, report
    from witness.cli._node import with_node
    from witness.core.findings import Kind
    from witness.core.jsontext import Json
    from witness.publish.copies import take_in
    from witness.runtime.context import Context

    async def work(ctx: Context) -> Json:
        await take_in(ctx, Path(scratch, "public"), "the backup")
        return await ask_and_adopt(ctx, (), dry_run=False, as_json=as_json)

    with TemporaryDirectory(prefix="witness-restore-") as scratch:
        restore.unpack(file, Path(scratch))
        config, done = restore.put_back(Path(scratch), config_path())
        for line in () if as_json else done:
            say(line)
        outcome = with_node(config, work, expected=Kind.SIGNING_STOPPED)
    return report({"restored": done} | outcome, as_json)
