from pathlib import Path

import click

from witness.cli._options import PATH, config_path, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.wording import counted


@click.command("backup")
@click.argument("file", type=PATH, help="The .tar.gz to write. It must not exist.")
@click.option("--with-key", is_flag=True, help="Include the private key file, and the default bastion key.")
@json_option
def command(file: Path, with_key: bool, as_json: bool) -> None:
    """Save the configuration, the store and the published files.

    It is safe while the node runs. The archive leaves out the mirror, and secrets that the configuration
    names in other files. `witness restore` reads it.
    """
    from witness.admin.backup import back_up

    config = load_config()
    names = back_up(config, config_path(), file, with_key=with_key)
    has_store, published = "state/witness.db" in names, sum(name.startswith("public/") for name in names)
    if as_json:
        size = file.stat().st_size
        say_json(
            {"file": str(file), "bytes": size, "store": has_store, "key": with_key, "published": published}
        )
        return
    say(
        f"Wrote {file}: the configuration{', the store' * has_store} and {counted(published, 'published file')}."
    )
    if config.node.store:
        say("The store is in PostgreSQL; back that up with pg_dump.")
    if with_key:
        say("It holds the private key, so keep it as you keep the key.")
    else:
        say("It does not hold the private key. Keep a copy of that too, or add --with-key.")
