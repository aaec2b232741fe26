import json
import os
from pathlib import Path

import click

from witness.cli._options import KEY, ORIGIN, PATH, URL, config_path, json_option
from witness.cli._output import say, say_json
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, FOUNDING_RATE
from witness.system.urls import is_loopback

_TEMPLATE = """\
# Paths are relative to this file.

[node]
name = {name}
state_dir = "state"      # private: the key and the store
public_dir = "public"    # publish this folder where the registry cannot change it
listen = {listen}
patience = "1h"          # how long a missing proof or a stale head stays a mere outage
{watch_only}{logs}
# A witness that compares with nobody cannot see a split view. Add other witnesses:
# [[peer]]
# url = "https://peer.example.net"
# key = "what `witness key show` prints there"
#
# [[feed]]
# url = "https://example.com/countersignatures.jsonl"

{alert}
"""
_WATCH_ONLY = "watch_only = true        # it checks, compares and alerts, and countersigns nothing\n"
_NO_ALERT = '# [[alert]]\n# webhook = "https://hooks.example.org/witness"'


@click.command("init")
@click.option(
    "--preset",
    type=click.Choice(["1f916"]),
    help="Witness the founding registry, and compare with its independent witnesses.",
)
@click.option("--registry", "origin", type=ORIGIN, metavar="URL", help="Witness the registry of this origin.")
@click.option("--registry-key", type=KEY, metavar="KEY", help="Its key, from a source other than its API.")
@click.option("--from", "folder", type=PATH, metavar="DIR", help="Take over a witness.mjs state folder.")
@click.option(
    "--log", "logs", multiple=True, metavar="NAME", help="Witness this log from `witness log list`."
)
@click.option(
    "--watch-only", is_flag=True, help="Make a monitor: it checks and alerts, and countersigns nothing."
)
@click.option("--alert", metavar="URL", help="Send alerts to this webhook, or Apprise URL.")
@click.option("--url", type=URL, metavar="URL", help="Where to fetch, if not at the origin.")
@click.option("--name", default="witness", help="The witness's name, such as witness.example.org.")
@click.option("--listen", default="127.0.0.1:7916", metavar="HOST:PORT", show_default=True)
@json_option
def command(
    preset: str | None,
    origin: str | None,
    registry_key: PublicKey | None,
    folder: Path | None,
    logs: tuple[str, ...],
    watch_only: bool,
    alert: str | None,
    url: str | None,
    name: str,
    listen: str,
    as_json: bool,
) -> None:
    """Make a witness: its key and its store, and a configuration if there is none. Never overwrites."""
    import asyncio
    import logging

    from witness.admin import init
    from witness.admin.takeover import FEED, read_folder
    from witness.catalog import known
    from witness.cli._logging import start_logging
    from witness.config.load import load, parse
    from witness.keys import has_key
    from witness.system.files import write_atomic

    start_logging(logging.WARNING)
    path = config_path().absolute()
    if preset:
        if origin or registry_key:
            raise click.UsageError("--preset names the registry and its key; leave out the other two.")
        origin, registry_key = FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY)
    if watch_only and folder:
        raise click.UsageError("--from takes over a witness that countersigns; leave out --watch-only.")
    text = takeover = None
    compares = bool(preset) and not (url and is_loopback(url))
    if path.exists():
        config = load(path)
        if watch_only and not config.node.watch_only:
            raise LocalError(
                f"{path} exists, and `init` never overwrites. Set watch_only = true in its [node]."
            )
        if ((origin or url) and not folder) or logs or alert:
            raise LocalError(
                f"{path} exists, and `init` never overwrites. To use it, run plain `witness init`."
            )
        if folder:
            only = config.registry[0].key if len(config.registry) == 1 else None
            takeover = read_folder(folder, origin, registry_key or only)
    else:
        if folder:
            takeover = read_folder(folder, origin, registry_key)
            origin, registry_key = takeover.pin.origin, takeover.pin.key
        if bool(origin) != bool(registry_key) or not (origin or logs):
            raise click.UsageError(
                f"there is no {path.name}, so say what to witness: --preset 1f916, "
                "or --registry URL with --registry-key KEY, or --log NAME, or --from DIR."
            )
        feeds = [os.path.relpath(folder / FEED, path.parent), f"public/{FEED}"] if folder else []
        own = takeover.key.public_key if takeover else None
        others = _preset_feeds(compares, own) if preset else ""
        tables = _registry(origin, registry_key, url, feeds) + others if origin and registry_key else ""
        for entry in known.named(logs, None if origin else url):
            tables += "\n".join([*entry.toml(), ""])
        text = _configuration(name, listen, watch_only, tables, alert)
        try:
            config = parse(text, path.parent)
        except Invalid as error:
            raise click.UsageError(str(error)) from None
        if alert:
            asyncio.run(init.check_alerts(config))
        path.parent.mkdir(parents=True, exist_ok=True)

    brought = has_key(config) and not takeover
    key = asyncio.run(init.found(config, takeover))
    if text:
        write_atomic(path, text.encode(), mode=0o600 if alert else 0o644, overwrite=False)
    node = config.node
    if as_json:
        places = {"config": path, "state_dir": node.state_dir, "public_dir": node.public_dir}
        return say_json({"public_key": str(key)} | {name: str(place) for name, place in places.items()})
    role = "monitor" if node.watch_only else "witness"
    say(f"{'Took over' if takeover else 'Made'} the {role} with the public key {key}")
    say(f"  configuration  {path}")
    say(f"  private        {node.state_dir}  (back up the key: it is the {role}'s identity)")
    say(f"  to publish     {node.public_dir}")
    if compares and text:
        say(f"It compares with {len(config.feed)} independent witnesses' feeds; `witness peers` shows them.")
    elif preset and text:
        say("The preset's feeds are commented out, since --url is on this machine.")
    elif not (config.peer or config.feed or config.gossip.discover):
        remedy = "see `witness peers suggest`" if config.registry else "add a [[peer]] or a [[feed]]"
        say(f"It compares with nobody yet, so it cannot see a split view; {remedy}.")
    if node.watch_only and not config.alert:
        say("It alerts nobody yet: add an [[alert]], and try it with `witness alerts test`.")
    if brought:
        say(
            "The key was there already. If it has ever signed, do not run this witness: use `witness restore`."
        )
    if folder:
        say("Stop running witness.mjs now: two programs with one key could sign two histories.")
        say(f"{folder / FEED} keeps growing, and the key file beside it is no longer needed there.")
    return say("Next: `witness once` for one round, or `witness run` for the daemon.")


def _preset_feeds(on: bool, own: PublicKey | None) -> str:
    from gossip.directory import feed_entry
    from gossip.preset import FOUNDING_FEEDS

    lines = [
        "",
        "# Independent witnesses. Their heads are checked under the registry's key, so they need no trust.",
    ]
    lines += [] if on else ["# They are switched off, since `url` above is on this machine."]
    for feed in FOUNDING_FEEDS:
        lines += [] if feed.key == str(own) else ["", *feed_entry(*feed, on=on)]
    return "\n".join([*lines, ""])


def _configuration(name: str, listen: str, watch_only: bool, logs: str, alert: str | None) -> str:
    kind = "webhook" if alert and alert.lower().startswith(("http://", "https://")) else "apprise"
    return _TEMPLATE.format(
        name=_toml(name),
        listen=_toml(listen),
        watch_only=_WATCH_ONLY * watch_only,
        logs=logs,
        alert=f"[[alert]]\n{kind} = {_toml(alert)}" if alert else _NO_ALERT,
    )


def _registry(origin: str, key: PublicKey, url: str | None, feeds: list[str]) -> str:
    founding = origin == FOUNDING_ORIGIN
    settings = {"origin": origin, "key": str(key), "url": url, "poll": "30s"}
    rest = {"rate": FOUNDING_RATE if founding else None, "append_to": feeds}
    lines = [f"{field} = {_toml(value)}" for field, value in (settings | rest).items() if value]
    return "\n".join(["", "[[registry]]", *lines, ""])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
