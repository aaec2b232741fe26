"""What a new witness is to watch: the options that `init` and `service install` share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import wraps
from typing import Any, Self

import click

from witness.cli._options import KEY, ORIGIN, URL
from witness.core.ed25519 import PublicKey
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, FOUNDING_RATE
from witness.system.urls import is_loopback

CHOICES = "--preset 1f916, or --registry URL with --registry-key KEY, or --log NAME"

_OPTIONS = (
    click.option(
        "--preset",
        type=click.Choice(["1f916"]),
        help="Witness the founding registry, and compare with its independent witnesses.",
    ),
    click.option(
        "--registry", "origin", type=ORIGIN, metavar="URL", help="Witness the 1F916 registry of this origin."
    ),
    click.option(
        "--registry-key",
        "key",
        type=KEY,
        metavar="KEY",
        help="That registry's public key, from a source other than its API.",
    ),
    click.option(
        "--log",
        "logs",
        multiple=True,
        metavar="NAME",
        help="Witness this C2SP log from `witness log list`. Repeatable.",
    ),
    click.option("--url", type=URL, metavar="URL", help="Where to fetch, if not at the origin."),
    click.option(
        "--watch-only", is_flag=True, help="Make a monitor: it checks and alerts, and countersigns nothing."
    ),
)


@dataclass(frozen=True, slots=True)
class Watching:
    preset: str | None
    origin: str | None
    key: PublicKey | None
    logs: tuple[str, ...]
    url: str | None
    watch_only: bool

    def with_preset(self) -> Self:
        if not self.preset:
            return self
        if self.origin or self.key:
            raise click.UsageError("--preset names the registry and its key; leave out the other two.")
        return replace(self, origin=FOUNDING_ORIGIN, key=PublicKey.parse(FOUNDING_KEY))

    @property
    def is_whole(self) -> bool:
        return bool(self.origin) == bool(self.key) and bool(self.origin or self.logs)

    @property
    def compares(self) -> bool:
        return bool(self.preset) and not (self.url and is_loopback(self.url))

    def tables(self, append_to: Sequence[str] = (), own: PublicKey | None = None) -> str:
        """As TOML. The preset's feed with the key `own` is left out."""
        from witness.catalog import known
        from witness.config.append import settings

        lines = []
        if self.origin:
            rate = FOUNDING_RATE if self.origin == FOUNDING_ORIGIN else None
            values = {
                "origin": self.origin,
                "key": str(self.key),
                "url": self.url,
                "poll": "30s",
                "rate": rate,
            }
            lines += ["", "[[registry]]", *settings({**values, "append_to": append_to})]
        if self.preset:
            lines += _preset_feeds(self.compares, own)
        for entry in known.named(self.logs, None if self.origin else self.url):
            lines += entry.toml()
        return "\n".join([*lines, ""])


def watching_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function gets them as one first argument."""

    @wraps(function)
    def gathered(**options: Any) -> Any:
        watching = Watching(*(options.pop(field.name) for field in fields(Watching)))
        return function(watching.with_preset(), **options)

    command: Callable[..., Any] = gathered
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _preset_feeds(on: bool, own: PublicKey | None) -> list[str]:
    from gossip.directory import feed_entry
    from gossip.preset import FOUNDING_FEEDS

    lines = [
        "",
        "# Independent witnesses. Their heads are checked under the registry's key, so they need no trust.",
    ]
    lines += [] if on else ["# They are switched off, since `url` above is on this machine."]
    for feed in FOUNDING_FEEDS:
        lines += [] if feed.key == str(own) else ["", *feed_entry(*feed, on=on)]
    return lines
