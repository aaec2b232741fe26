"""The logs in a Sigstore trusted root, a CT log list or a policy file. Each is taken on the file's word."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import NamedTuple

from witness.c2sp.fields import b64, read_b64
from witness.c2sp.heads import LogPin
from witness.c2sp.keys import KeyType, VerifierKey
from witness.c2sp.untiled import sigsum_key
from witness.catalog import known
from witness.catalog.entry import Entry
from witness.config.logs import Api
from witness.core.encoding import printable, quoted
from witness.core.errors import Invalid
from witness.core.jsontext import Json, as_object, load_object
from witness.system.clock import read_iso
from witness.system.urls import base_url

_ED25519_SPKI = bytes.fromhex("302a300506032b6570032100")  # and then the key
_NO_KNOWN_FILE = (
    "it is no Sigstore trusted root (with `tlogs`), CT log list (with `operators`) "
    "or policy (with `log` lines)"
)

_Listed = Iterator[tuple[str, Callable[[], Entry]]]  # what the file calls each log, and what reads it


class LeftOut(NamedTuple):
    log: str
    reason: str


def read_logs(text: str, source: str, now: int) -> tuple[list[Entry], list[LeftOut]]:
    """A log that cannot be used costs only itself. Raises `Invalid` for a file that lists none."""
    entries, left_out = [], []
    for name, read in _listed(text, source, now):
        try:
            entries.append(read())
        except Invalid as error:
            left_out.append(LeftOut(printable(name), str(error)))
    if not entries and not left_out:
        raise Invalid(_NO_KNOWN_FILE)
    return entries, left_out


def _listed(text: str, source: str, now: int) -> _Listed:
    if not text.lstrip().startswith("{"):
        for number, line in enumerate(text.split("\n"), 1):
            if (words := line.split())[:1] == ["log"]:
                yield f"line {number}", partial(_of_policy, words[1:], source)
        return
    document = load_object(text, "it")
    for log in _objects(document, "tlogs"):
        yield str(log.get("baseUrl")), partial(_of_trusted_root, log, source, now)
    for log in _objects(document, "ctlogs"):
        yield (
            str(log.get("baseUrl")),
            partial(_refuse, "the file does not say whether this CT log serves tiles"),
        )
    for operator in _objects(document, "operators"):
        for log in _objects(operator, "tiled_logs"):
            yield str(log.get("submission_url")), partial(_of_ct_list, log, source, now)
        for log in _objects(operator, "logs"):
            yield str(log.get("url")), partial(_refuse, "it serves RFC 6962, and not the static CT API")


def _refuse(reason: str) -> Entry:
    raise Invalid(reason)


def _of_policy(words: list[str], source: str) -> Entry:
    """tlog-policy gives a vkey, and Sigsum's own files a key in hex."""
    if len(words) not in (1, 2):
        raise Invalid("expected `log KEY [URL]`")
    is_hex = re.fullmatch("[0-9a-fA-F]{64}", words[0])
    key = VerifierKey.parse(str(sigsum_key(bytes.fromhex(words[0]))) if is_hex else words[0])
    url = _url(words[1]) if words[1:] else None
    if ours := known.with_key(key.raw):
        return _moved(ours, url, source)
    api: Api = "static-ct" if key.type is KeyType.RFC6962 else "tiles"
    return Entry(LogPin(key.name, key), url, "sigsum" if key == sigsum_key(key.raw) else api, source)


def _of_trusted_root(log: Json, source: str, now: int) -> Entry:
    url, public = _url(log.get("baseUrl")), as_object(log.get("publicKey"), "publicKey")
    _require_current(as_object(public.get("validFor", {}), "validFor").get("end"), now, "its key has expired")
    spki, host = read_b64(str(public.get("rawBytes")), "rawBytes"), url.partition("://")[2]
    raw = spki.removeprefix(_ED25519_SPKI)
    if ours := known.with_key(raw):
        return _moved(ours, url, source)
    key = _usable(VerifierKey.of(host, KeyType.ECDSA if raw == spki else KeyType.ED25519, raw))
    # Only Rekor v2 has an id that depends on its name.
    for field in ("logId", "checkpointKeyId"):
        with suppress(Invalid):
            id = read_b64(str(as_object(log.get(field), field).get("keyId")), "keyId")
            if key.type is KeyType.ED25519 and id.startswith(key.id):
                return Entry(LogPin(host, key), f"{url}/api/v2", "tiles", source)
    raise Invalid(
        f"the file lacks its origin, which Rekor v1 needs. Write its [[log]] by hand, with the vkey {key}"
    )


def _of_ct_list(log: Json, source: str, now: int) -> Entry:
    if ended := {"retired", "rejected"} & as_object(log.get("state", {}), "state").keys():
        raise Invalid(f"it is {min(ended)}")
    interval = as_object(log.get("temporal_interval", {}), "temporal_interval")
    _require_current(interval.get("end_exclusive"), now, "all of its certificates have expired")
    spki = read_b64(str(log.get("key")), "its key")
    if log.get("log_id") != b64(sha256(spki).digest()):
        raise Invalid("its log_id is not its key's")
    origin = _url(log.get("submission_url")).partition("://")[2]
    key = _usable(VerifierKey.of(origin, KeyType.RFC6962, spki))
    return Entry(LogPin(origin, key), _url(log.get("monitoring_url")), "static-ct", source)


def _moved(ours: Entry, url: str | None, source: str) -> Entry:
    """We know its origin and its API, which the file may not say. A URL's path to the tiles is kept too."""
    elsewhere = url and not f"{ours.url}/".startswith(f"{url}/")
    return replace(ours, url=url if elsewhere else ours.url, source=source)


def _usable(key: VerifierKey) -> VerifierKey:
    return VerifierKey.parse(str(key))


def _require_current(end: object, now: int, otherwise: str) -> None:
    if end is not None and read_iso(end, "its end") <= now:
        raise Invalid(otherwise)


def _url(value: object) -> str:
    if not isinstance(value, str) or not value.isprintable():
        raise Invalid(f"a URL must be printable text, not {quoted(value)}")
    return base_url(value)


def _objects(parent: Json, name: str) -> list[Json]:
    if not isinstance(items := parent.get(name) or [], list):
        raise Invalid(f"`{name}` must be a list")
    return [as_object(item, f"each of `{name}`") for item in items]
