"""Telling of troubles as they begin and end, through a node's own alert channels."""

import asyncio
from collections.abc import Iterable, Sequence
from hashlib import sha256
from pathlib import Path

import structlog

from witness.collect.state import Memory
from witness.collect.status import Kind, Trouble
from witness.config.load import load, parse
from witness.config.outputs import AlertSection
from witness.config.schema import Config
from witness.core.encoding import printable
from witness.core.errors import LocalError, Outage
from witness.core.findings import Level
from witness.core.jsontext import Json
from witness.incidents.channels import Channel, channels
from witness.incidents.meanings import Meaning
from witness.system.clock import iso
from witness.system.http import Http
from witness.verify.sources import is_url

logger = structlog.get_logger()

_MAX_WAITING = 1000  # for one channel
_NOT_THE_LOG = "That the log has done anything wrong."
_EVIDENCE = (
    "Keep the evidence, and check it with `witness evidence verify FILE --key KEY`. "
    "No head of this log is reported as covered any more."
)
_MEANINGS = {
    Kind.QUORUM_LOST: (
        Level.OUTAGE,
        Meaning(
            "Too few witnesses are keeping up with this log.",
            "That its new entries are not being witnessed, as far as this collector can see.",
            _NOT_THE_LOG,
            "Check this machine's network and the log, then ask the operators of the witnesses that are named.",
        ),
    ),
    Kind.WITNESS_FAILING: (
        Level.OUTAGE,
        Meaning(
            "A witness is behind, cannot be read, or serves lines that do not check out.",
            "That it does not count towards the quorum on new heads.",
            _NOT_THE_LOG,
            "Ask its operator. If it has gone for good, take it out of the policy.",
        ),
    ),
    Kind.WITNESS_REFUSES: (
        Level.SUSPECT,
        Meaning(
            "A witness refuses a head of this log, and has signed none since.",
            "That it does not stand behind that head.",
            "That the log has forked: a refusal is the witness's word.",
            "Ask its operator for the evidence, and check that the log was not restored from a backup.",
        ),
    ),
    Kind.HEADS_UNLINKED: (
        Level.SUSPECT,
        Meaning(
            "The registry has not linked two heads that it signed.",
            "Only that they have not been compared.",
            "That they conflict, although a registry that hides a fork would act like this.",
            "Check the registry's /api/checkpoint/consistency for these sizes.",
        ),
    ),
    Kind.SPLIT_VIEW: (
        Level.DIVERGED,
        Meaning(
            "The log has forked: its key signed two heads that no single history contains.",
            "That the holder of the log's key signed two histories.",
            "Which history is the true one, or why.",
            _EVIDENCE,
        ),
    ),
    Kind.CHAIN_BROKEN: (
        Level.DIVERGED,
        Meaning(
            "The log's signed tree holds a row that does not link to the row before it.",
            "That the holder of the log's key signed a broken chain.",
            "That an entry was removed on purpose.",
            _EVIDENCE,
        ),
    ),
    Kind.CANNOT_WRITE: (
        Level.OUTAGE,
        Meaning(
            "The collector cannot write its file or its state.",
            "That readers of the file may be getting an old one.",
            _NOT_THE_LOG,
            "Check the disk and the folder's permissions. The collector keeps trying.",
        ),
    ),
    Kind.KEY_ROTATED: (
        Level.OUTAGE,
        Meaning(
            "A witness has rotated its key, and the collector has followed. Nothing is wrong.",
            "That the old key and the new both signed the change.",
            "That its operator made the change: a thief of the old key could have.",
            "Confirm the new key with its operator, and add it to the policy that your users verify with.",
        ),
    ),
}
_RECOVERED = Meaning(
    "This has ended.",
    "That the collector no longer sees the fault.",
    "That it will not come back.",
    "Nothing.",
)


def channels_of(urls: Sequence[str], config: Path | None, http: Http) -> list[Channel]:
    """Webhooks and Apprise URLs, and the `[[alert]]` entries of a configuration. Raises `LocalError`."""
    filed = load(config) if config else parse("", Path())
    if config and not filed.alert:
        raise LocalError(f"{config} has no [[alert]]")
    try:
        given = [AlertSection(webhook=url) if is_url(url) else AlertSection(apprise=url) for url in urls]
        found = channels(Config(node=filed.node, key=filed.key, alert=(*filed.alert, *given)), http)
    except ValueError as error:
        raise LocalError(f"an alert is a webhook's URL or an Apprise URL: {error}") from None
    for channel in found:
        channel.prepare()
    return found


class Alerts:
    """An alert is kept with the state until its channel has taken it, so it may come twice but is not lost."""

    def __init__(
        self, memory: Memory, channels: Sequence[Channel], origin: str, *, is_registry: bool
    ) -> None:
        self._memory = memory
        self._origin, self._is_registry = origin, is_registry
        self._node = f"the collector of {origin}"
        self.channels = channels
        self._failures: dict[str, str] = {}
        told = memory.outbox  # a channel that is new hears of what is open
        memory.outbox = {each.name: told.get(each.name, []) for each in channels if not each.is_ping}
        for alert in memory.open.values():
            self._post(alert, [each for each in channels if each.name not in told])

    @property
    def problems(self) -> list[str]:
        return [f"alert {name}: {why}" for name, why in self._failures.items()]

    def update(self, troubles: Iterable[Trouble], now: int, *, may_end: bool) -> None:
        """Without `may_end`, some party has not been asked yet, so no news is not good news."""
        open = self._memory.open
        current = {sha256(ascii(each[:3]).encode()).hexdigest()[:12]: each for each in troubles}
        for id, trouble in current.items():
            if id not in open:
                open[id] = alert = self._opened(id, trouble, now)
                logger.warning(alert["title"], detail=trouble.detail)
                self._post(alert, self.channels)
        for id in [id for id in open if id not in current and may_end]:
            if (alert := open.pop(id))["event"] == "opened":
                title = f"[RECOVERED] {alert['title'].partition(' ')[2]}"
                logger.info(title)
                ended = {"event": "recovered", "title": title, "closed_at": iso(now), **_RECOVERED._asdict()}
                self._post(alert | ended, self.channels)

    def _opened(self, id: str, trouble: Trouble, now: int) -> Json:
        (level, meaning), notice = _MEANINGS[trouble.kind], trouble.kind is Kind.KEY_ROTATED
        where = "".join(f" {printable(each, 80)}" for each in (trouble.log, trouble.subject) if each)
        label = "notice" if notice else level
        return {
            "id": id,
            "event": "notice" if notice else "opened",
            "level": level.value,
            "kind": trouble.kind.value,
            "title": f"[{label.upper()}] {trouble.kind}{':' * bool(where)}{where} (seen by {self._node})",
            "registry": self._origin if self._is_registry else None,
            "log": trouble.log,
            "subject": trouble.subject,
            "detail": printable(trouble.detail, 2000),
            "opened_at": iso(now),
            "evidence": list(trouble.evidence),
            "node": self._node,
            "drill": False,
            "repeats": 0,
            **dict.fromkeys(("closed_at", "resolution", "url", "summary")),
            **meaning._asdict(),
        }

    def _post(self, alert: Json, channels: Iterable[Channel]) -> None:
        for channel in channels:
            if not channel.is_ping and Level(alert["level"]).rank >= channel.min_level.rank:
                waiting = self._memory.outbox[channel.name]
                waiting.append(alert)
                if len(waiting) > _MAX_WAITING:  # not the first, which may be on its way
                    waiting.remove(min(waiting[1:], key=lambda each: Level(each["level"]).rank))

    async def deliver(self) -> None:
        await asyncio.gather(*map(self.deliver_to, self.channels))

    async def deliver_to(self, channel: Channel) -> bool:
        """Gives whether it took all that was waiting."""
        waiting = [Json()] if channel.is_ping else self._memory.outbox[channel.name]
        try:
            while waiting:
                await channel.send(waiting[0])
                del waiting[0]
        except (Outage, LocalError) as error:
            self._failures[channel.name] = str(error)
            return False
        self._failures.pop(channel.name, None)
        return True
