"""Where the node sends things: `[[alert]]`, `[[publish]]` and `[[subscriber]]`."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from witness.config.values import BaseUrl, Duration, Origin, Section
from witness.core.encoding import printable
from witness.core.errors import Invalid, LocalError
from witness.system.files import read_text
from witness.system.urls import origin_of

_MAX_SECRET = 64 << 10


class Source(Section, frozen=True, kw_only=True):
    """Where a secret is kept, when it is not in the configuration."""

    file: Path | None = None
    """A file that holds the URL."""
    env: str | None = None
    """The name of a variable that holds it."""
    credential: str | None = None
    """The name of a systemd credential that holds it."""

    def __post_init__(self) -> None:
        _one_of(self, "file", "env", "credential")
        if self.env is not None and not re.fullmatch(r"\w+", self.env):
            raise ValueError('env is the name of a variable, like "ALERT_URL", not its value')

    def read(self) -> str:
        if self.env is not None:
            place, text = f"${self.env}", os.environ.get(self.env, "")
        else:
            path = self.file or self._credential_path()
            place, text = printable(path), read_text(path, _MAX_SECRET)
        if not text.strip():
            raise Invalid(f"{place} is missing or empty; put the URL in it")
        return text.strip()

    def _credential_path(self) -> Path:
        if not (folder := os.environ.get("CREDENTIALS_DIRECTORY")):
            raise Invalid(
                f"systemd has passed no credentials; add LoadCredential={printable(self.credential)}:FILE "
                "to the unit, or set $CREDENTIALS_DIRECTORY to the folder that holds it"
            )
        return Path(folder, str(self.credential))


def reveal(secret: Source | str, owner: str, *, http: bool = True) -> str:
    """A secret URL. It is read only by what sends to it, so other commands need no access."""
    try:
        url = secret.read() if isinstance(secret, Source) else secret.strip()
        if http:
            origin_of(url)
    except Invalid as error:
        raise LocalError(f"{owner}: {error}") from None
    return url


class Command:
    """A program and its arguments. It runs in `folder`, with no shell."""

    def __init__(self, words: Iterable[str], folder: Path) -> None:
        self.words = tuple(words)
        self.folder = folder

    @classmethod
    def read(cls, value: object, folder: Path = Path()) -> Self:
        try:
            words = shlex.split(value) if isinstance(value, str) else value
        except ValueError:
            raise Invalid("the command has a quote that is never closed") from None
        if not (isinstance(words, list) and words and all(isinstance(word, str) for word in words)):
            raise Invalid('a command is a list of words, like ["rsync", "-a", "{public_dir}/", "host:www"]')
        if not words[0] or "\0" in "".join(words):
            raise Invalid("the command must begin with a program, and hold no NUL")
        if isinstance(value, str) and {"|", "||", "&&", ";", ">", ">>", "<"} & set(words):
            raise Invalid('a command runs with no shell; for one, write ["sh", "-c", "..."]')
        return cls(words, folder)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Command) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(self.words)


class AlertSection(Section, frozen=True, kw_only=True):
    webhook: Source | str | None = None
    """POST each alert there as JSON. Any 2xx is delivery. Redirects are not followed."""
    apprise: Source | str | None = None
    """An Apprise URL: mail, Slack, ntfy, PagerDuty and others. It needs the `apprise` extra. Mail has the
    evidence attached.
    """
    command: Command | None = None
    """Run this for each alert, for at most a minute. Exit 0 is delivery. It gets the JSON on standard
    input, and `WITNESS_ALERT_ID`, `_EVENT`, `_LEVEL`, `_KIND`, `_TITLE` and `_TEXT` in its environment.
    """
    ping: Source | str | None = None
    """The URL of a dead-man service, which alerts when requests stop. It is fetched with GET in each round
    of `witness once`, and by the daemon at least once a minute.
    """
    name: str | None = None
    """What the channel is called: 1 to 60 characters, with no slash. It is public. Alerts that are owed
    are kept under it, and dropped if it goes. Default: `webhook-1`, `apprise-2` and so on.
    """
    min_level: str = "outage"
    """The least level that the channel is sent: `"outage"`, `"suspect"` or `"diverged"`. `signing-stopped`
    goes to every channel. Not with `ping`.
    """

    def __post_init__(self) -> None:
        _check(self.name, self.webhook, self.ping)
        if self.min_level not in ("outage", "suspect", "diverged"):
            raise ValueError('min_level must be "outage", "suspect" or "diverged"')
        if self.kind == "ping" and self.min_level != "outage":
            raise ValueError("a ping says only that the node is running, so it takes no min_level")
        if isinstance(self.apprise, str) and "://" not in self.apprise:
            raise ValueError('apprise must be an Apprise URL, like "ntfys://ntfy.example.org/topic"')

    @property
    def kind(self) -> str:
        return _one_of(self, "webhook", "apprise", "command", "ping")


class PublishSection(Section, frozen=True, kw_only=True):
    git: str | None = None
    """A remote of the clone that holds `public_dir`, such as `"origin"`. The node commits the published
    files, and nothing else, and pushes. It needs git 2.38.
    """
    branch: str | None = None
    """The branch to push to. Only with `git`. Default: the one checked out."""
    command: Command | None = None
    """Run this to publish. `{public_dir}` in it, and `$WITNESS_PUBLIC_DIR`, name a snapshot with no
    half-written files.
    """
    read_back: BaseUrl | None = None
    """The public URL of the copy. `state.json` and each `latest.jsonl` must be served there. Set it with
    `command`: it is the only way for the node to read what that copy says its key has signed.
    """
    read_back_lag: Duration = Duration(900)
    """How far behind a cache at `read_back` may be. A file's first appearance gets no such allowance."""
    min_interval: Duration = Duration(30)
    """The least time between two publications by the daemon."""
    timeout: Duration = Duration(300)
    """The time allowed for each program that is run."""
    name: str | None = None
    """What incidents call it: 1 to 60 characters, with no slash. It is public. Default: `git-1`,
    `command-1` and so on.
    """

    def __post_init__(self) -> None:
        _check(self.name)
        if self.kind != "git" and self.branch is not None:
            raise ValueError("branch goes only with git")
        if self.git is not None and not re.fullmatch(r"\w[\w.-]*", self.git):
            raise ValueError('git must name a remote of the clone that holds public_dir, like "origin"')
        if self.branch is not None and not re.fullmatch(r"\w[\w./-]*", self.branch):
            raise ValueError('branch must be a branch\'s name, like "main"')

    @property
    def kind(self) -> str:
        return _one_of(self, "git", "command")


class SubscriberSection(Section, frozen=True, kw_only=True):
    name: str
    """What it is called: 1 to 60 characters, with no slash. It is public. Its place in the lines is kept
    under it.
    """
    webhook: Source | str
    """POST pages of up to 100 lines there, from the first line on. The next is sent only after a 2xx."""
    registry: Origin | None = None
    """Send only this registry's lines. Default: all."""

    def __post_init__(self) -> None:
        _check(self.name, self.webhook)

    @property
    def kind(self) -> str:
        return "subscriber"

    @property
    def subject(self) -> str:
        """What an incident calls it."""
        return f"subscriber {self.name}"


def names_of(sections: Iterable[AlertSection | PublishSection | SubscriberSection]) -> list[str]:
    """What each entry is called in public: its `name`, or else like `webhook-2`. Raises `ValueError`."""
    seen: Counter[str] = Counter()
    names = []
    for section in sections:
        seen[section.kind] += 1
        name = section.name or f"{section.kind}-{seen[section.kind]}"
        if name in names:
            raise ValueError(f"two entries have the name {name}; give each its own")
        names.append(name)
    return names


def _one_of(section: Section, *keys: str) -> str:
    given = [key for key in keys if getattr(section, key) is not None]
    if len(given) != 1:
        raise ValueError(f"give exactly one of {', '.join(keys)}")
    return given[0]


def _check(name: str | None, *urls: Source | str | None) -> None:
    if name is not None and not (name.isprintable() and re.fullmatch(r"[^/]{1,60}", name)):
        raise ValueError("name must be 1 to 60 printable characters, with no slash; it is published")
    try:
        for url in urls:
            if isinstance(url, str):
                origin_of(url)
    except Invalid as error:
        raise ValueError(str(error)) from None
