"""Alert channels. Each makes one attempt at one alert; keeping it and trying again is the outbox's job."""

import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from witness.config.outputs import AlertSection, names_of, reveal
from witness.config.schema import Config
from witness.core.encoding import printable
from witness.core.errors import LocalError, Outage
from witness.core.findings import Level
from witness.core.jsontext import Json, dumps
from witness.incidents.text import as_text, shorter_texts
from witness.incidents.wording import ENDS
from witness.keys import secret_variables
from witness.system.http import Http, Request
from witness.system.process import Launcher

_DEADLINE = 60.0  # for a program; a request has the client's
# Chat services read these as mentions and links, and an alert quotes strangers.
_INERT = str.maketrans({"<": "\u2039", ">": "\u203a", "@": "\uff20"})


class Channel(ABC):
    is_ping = False

    def __init__(self, name: str, section: AlertSection) -> None:
        self.name = name  # published, so it holds no secret
        self.min_level = Level(section.min_level)
        self._section = section

    @cached_property
    def _url(self) -> str:
        kind = self._section.kind
        return reveal(getattr(self._section, kind), f"alert {self.name}", http=kind != "apprise")

    def prepare(self) -> None:
        """Raises `LocalError` if it could never work, so that this shows before an alert is due.

        Commands that send nothing skip this, and so need none of the secrets.
        """
        if self._section.kind != "command":
            _ = self._url

    @abstractmethod
    async def send(self, alert: Json) -> None:
        """Raises `Outage` unless the other side has taken it."""

    async def check(self) -> None:
        """Raises `Outage` for whatever is found wrong without sending anything."""
        try:
            self.prepare()
        except LocalError as error:
            raise Outage(str(error)) from None


async def deliver(http: Http, request: Request) -> None:
    """Make a request whose only answer is its status."""
    async with http.stream(replace(request, urgent=True)) as answer:
        if not 200 <= answer.status < 300:
            raise Outage(f"it answered HTTP {answer.status}")


class Webhook(Channel):
    def __init__(self, name: str, section: AlertSection, http: Http) -> None:
        super().__init__(name, section)
        self._http = http

    async def send(self, alert: Json) -> None:
        await deliver(
            self._http, Request(self._url, "POST", dumps(alert), {"Content-Type": "application/json"})
        )


class Ping(Webhook):
    """Tells a dead-man service that the node is running. That service raises the alarm when pings stop."""

    is_ping = True

    async def send(self, alert: Json) -> None:
        await deliver(self._http, Request(self._url))


class Program(Channel):
    """Others' text reaches the program on standard input and in variables, never among its arguments."""

    def __init__(self, name: str, section: AlertSection, words: tuple[str, ...], launcher: Launcher) -> None:
        super().__init__(name, section)
        self._words = words
        self._launcher = launcher

    async def send(self, alert: Json) -> None:
        variables = {
            f"WITNESS_ALERT_{key.upper()}": printable(alert.get(key, ""))
            for key in ("id", "event", "level", "kind", "title")
        }
        variables["WITNESS_ALERT_TEXT"] = as_text(alert)
        done = await self._launcher.run(self._words, dumps(alert) + b"\n", variables)
        if done.code:
            raise Outage(f"the command ended with {done.complaint(self._words[1:])}")

    async def check(self) -> None:
        self._launcher.find(self._words[0])


class Apprise(Channel):
    """Apprise blocks, is large and logs its URLs, so it runs in a process of its own."""

    def __init__(self, name: str, section: AlertSection, launcher: Launcher) -> None:
        super().__init__(name, section)
        self._launcher = launcher

    def prepare(self) -> None:
        super().prepare()
        if not find_spec("apprise"):
            raise LocalError(
                f"alert {self.name} needs Apprise: install witness-node with its [apprise] extra"
            )

    async def send(self, alert: Json) -> None:
        tone = {Level.OK: "info", Level.OUTAGE: "warning"}.get(alert["level"], "failure")
        ends = alert["event"] in ENDS
        message = {
            "title": _inert(alert["title"]),
            "bodies": [*map(_inert, shorter_texts(alert))],
            "notify_type": "success" if ends else tone,
            "keys": _keys(alert),
            "only_to_close": alert["event"] == "superseded",
            "evidence": [alert] if alert.get("drill") or alert.get("proof") else alert.get("evidence") or [],
        }
        await self._run({"message": message})

    async def check(self) -> None:
        await super().check()
        await self._run({})

    async def _run(self, job: Json) -> None:
        words = [sys.executable, "-P", "-m", "witness.system.apprise_job"]
        done = await self._launcher.run(words, dumps(job | {"url": self._url}))
        if done.code:
            raise Outage(printable(done.output.strip()) or f"Apprise ended with status {done.code}")


def _keys(alert: Json) -> list[str]:
    """What a service such as PagerDuty calls the incident that this alert opens, or those that it closes.

    Each level has its own, so that an escalation pages again.
    """
    summary, levels = alert.get("summary"), [alert["level"]]
    if alert["event"] in ENDS:
        if summary and summary["still_open"]:
            return []
        if alert["level"] != Level.DIVERGED:
            levels = [Level.SUSPECT, Level.OUTAGE] if summary or alert["level"] == Level.SUSPECT else levels
    node = sha256(alert["node"].encode()).hexdigest()[:8]
    id = summary["id"] if summary else alert["id"]
    id += alert["opened_at"] if alert.get("drill") else ""  # each drill pages
    return [f"witness-{node}-{id}-{level}" for level in levels]


def _inert(text: str) -> str:
    return text.translate(_INERT).replace("](", "] (")


def channels(config: Config, http: Http) -> list[Channel]:
    named = zip(names_of(config.alert), config.alert, strict=True)
    return [_channel(name, section, http, secret_variables(config)) for name, section in named]


def _channel(name: str, section: AlertSection, http: Http, withheld: frozenset[str]) -> Channel:
    launcher = Launcher(section.command.folder if section.command else Path(), _DEADLINE, withheld)
    if section.command:
        return Program(name, section, section.command.words, launcher)
    if section.kind == "apprise":
        return Apprise(name, section, launcher)
    return (Ping if section.kind == "ping" else Webhook)(name, section, http)
