"""A registry's directory of witnesses, as `[[feed]]` entries for an operator to review.

Anybody can register any URL there, so none is fetched, and every text is kept from steering the TOML.
"""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from urllib.parse import urlsplit

from witness.core.ed25519 import PublicKey
from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.core.jsontext import Json
from witness.system.urls import origin_of

_FOUNDING_FOLDER = "https://raw.githubusercontent.com/1f916-ai/1f916/main/witness/"
_MAX_URL = 500


@dataclass(frozen=True, slots=True)
class Suggestion:
    name: str
    operator: str
    url: str
    key: str | None
    note: str | None
    obstacle: str | None  # why it cannot be used as it stands

    def toml(self) -> list[str]:
        remarks = [f"# {text}" for text in (f"Operator: {self.operator}", self.note, self.obstacle) if text]
        return remarks + feed_entry(self.name, self.url, self.key, on=not self.obstacle)


def feed_entry(name: str, url: str, key: str | None, *, on: bool) -> list[str]:
    """A stranger's feed: read no more often than hosts cache it, and paging nobody. If not `on`, as comments."""
    fields = {"name": name, "url": url, "key": key, "poll": "5m", "optional": True}
    entry = [f"{field} = {json.dumps(value, ensure_ascii=False)}" for field, value in fields.items() if value]
    return [("" if on else "# ") + line for line in ("[[feed]]", *entry)]


def urls_in(configuration: str) -> set[str]:
    """Commented out or not, since that is how an operator switches a feed off."""
    return set(re.findall(r"""(?m)^[#\s]*url\s*=\s*["']([^"'\n]+)""", configuration))


def suggestions(
    rows: Sequence[Json], keys: Collection[PublicKey], urls: Collection[str] = ()
) -> list[Suggestion]:
    """Witnesses with one of these keys or URLs are left out, and so is a second row of a usable one."""
    held = {(str(row.get("operator")), str(row["public_key"])) for row in rows if row.get("public_key")}
    keys_held = Counter(operator for operator, _ in held)
    found, known = [], {*keys, *urls}
    for row in rows:
        url, note, key = printable(row.get("url"), _MAX_URL), None, None
        if url == _FOUNDING_FOLDER:
            url, note = url + "{date}.jsonl", "The registry's own operator runs it, so it is not independent."
        elif (count := keys_held[str(row.get("operator"))]) > 1:
            note = f"This operator has {count} keys here. Count them as one witness."
        try:
            key, obstacle = PublicKey.parse(row.get("public_key")), _obstacle(url)
        except Invalid:
            obstacle = "It has no usable key."
        if key not in known and url not in known:
            known |= {key, url} if key and not obstacle else set()
            name, operator = (printable(row.get(field) or "unnamed", 80) for field in ("name", "operator"))
            found.append(Suggestion(name, operator, url, str(key) if key else None, note, obstacle))
    return found


def _obstacle(url: str) -> str | None:
    try:
        origin = origin_of(url)
    except Invalid as error:
        return f"Its URL is refused: {error}."
    if not origin.startswith("https://") or "@" in urlsplit(url).netloc or not url.isascii() or "\\" in url:
        return "Its URL is not plain https."
    if _is_local(urlsplit(origin).hostname or ""):
        return "Its URL does not name a public host."
    if urlsplit(url).path[-1:] in ("", "/"):
        return "Its URL names a folder. Add the file: often countersignatures.jsonl, or {date}.jsonl."
    return None


def _is_local(host: str) -> bool:
    """An address, a bare name, or a name that only a local network has."""
    *labels, last = host.split(".")
    return not labels or not last[:1].isalpha() or last in ("localhost", "local", "internal")
