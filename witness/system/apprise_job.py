"""One call of Apprise, as a program. The job comes on standard input, where no other process sees its URL.

A failure is explained on standard output in our own words, since Apprise's may quote the URL.
"""

import json
import logging
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apprise
from apprise.conversion import convert_between

from witness.core.jsontext import Json, indented

_LOWER_LIMITS = {"ntfy": 4096}  # than Apprise knows. Beyond this, ntfy turns a message into an attachment
_KEY_SETTINGS = ("dedup", "entity_id")  # what services that keep incidents open call an incident's name
_JOINT = 16  # what Apprise puts between a title and the body that it joins


def attempt(job: Json) -> str | None:
    """What went wrong, if anything did."""
    service = apprise.Apprise.instantiate(job["url"])
    if service is None:
        return "Apprise does not understand the URL; compare it with Apprise's manual for that service"
    if "message" not in job:
        return None
    message = job["message"]
    setting = next((name for name in _KEY_SETTINGS if name in service.template_args), None)
    if setting and not (service.parse_url(job["url"]) or {}).get(setting):
        delivered = all(_track(job["url"], setting, key, message) for key in message["keys"])
    else:
        # Only mail gets the evidence attached: elsewhere a refused upload would fail the whole alert.
        attached = message["evidence"] if job["url"].startswith("mailto") else ()
        delivered = message["only_to_close"] or _notify(service, message, attached)
    if delivered:
        return None
    return f"Apprise could not deliver to {service.service_name}; check the address and the credentials"


def _track(url: str, setting: str, key: str, message: Json) -> bool:
    """Open the service's incident of that key or, for a success, close it."""
    service: Any = apprise.Apprise.instantiate(url)
    setattr(service, setting, key)
    if message["notify_type"] == "success":
        service.action = "map"
    if service.service_name == "Pager Duty":
        service.details["alert"] = message["bodies"][0]
    return _notify(service, message, ())


def _notify(service: apprise.NotifyBase, message: Json, attached: Sequence[Json]) -> bool:
    title, body = _fitted(service, message["title"], message["bodies"])
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"evidence-{number}.json")) for number in range(1, len(attached) + 1)]
        for file, evidence in zip(files, attached, strict=True):
            Path(file).write_bytes(indented(evidence))
        sender = apprise.Apprise(service)
        return bool(sender.notify(body, title, message["notify_type"], "text", attach=files or None))


def _fitted(service: apprise.NotifyBase, title: str, bodies: Sequence[str]) -> tuple[str, str]:
    """The longest body that the service takes. Left alone, Apprise sends what is too long, to be refused."""
    if service.overflow_mode == apprise.OverflowMode.SPLIT:
        return title, bodies[0]
    limit = min(service.body_maxlen, _LOWER_LIMITS.get(str(service.service_name), service.body_maxlen))
    joined = service.title_maxlen <= 0 or service.overflow_amalgamate_title
    form = service.resolve_format(apprise.NotifyFormat.TEXT)

    def size(text: str) -> int:
        """In bytes, since services count characters in different ways."""
        return len(convert_between(apprise.NotifyFormat.TEXT, form, text).encode())  # type: ignore[no-untyped-call]

    def cut(text: str, room: int) -> str:
        while text and size(text) > room:
            text = text[:-1]
        return text

    if service.title_maxlen > 0:
        title = cut(title, service.title_maxlen)
    if joined:
        title = cut(title, limit - _JOINT - size(bodies[-1]))
    room = limit - (size(title) + _JOINT) * joined
    return title, next((body for body in bodies if size(body) <= room), None) or cut(bodies[-1], room)


if __name__ == "__main__":
    logging.disable()
    if problem := attempt(json.load(sys.stdin.buffer)):
        print(problem)
        sys.exit(3)
