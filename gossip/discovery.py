"""Finding a witness by its domain, which publishes one TXT record:

_witness.example.org. TXT "v=witness1; url=https://witness.example.org; key=<base64url>"
"""

from dataclasses import dataclass
from typing import Self

from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, Outage
from witness.system.dns import Dns
from witness.system.urls import base_url

_VERSION = "v=witness1"
_MAX_STRING = 255  # of one string in a TXT record
_MAX_URL = 500


def record_name(domain: str) -> str:
    return f"_witness.{domain}"


@dataclass(frozen=True, slots=True)
class Record:
    url: str
    key: PublicKey

    def __post_init__(self) -> None:
        if not self.url.startswith("https://"):
            raise Invalid("a URL that is published in DNS must begin with https://")
        if len(self.url) > _MAX_URL or not self.url.isascii() or set(self.url) & set(';"\\'):
            raise Invalid(f'the URL must be at most {_MAX_URL} ASCII characters, without ; " or \\')

    @classmethod
    def parse(cls, text: str) -> Self:
        """Unknown fields are ignored, to leave room for more."""
        pairs = [part.partition("=") for part in text.split(";") if part.strip()]
        fields = {name.strip(): value.strip() for name, _, value in pairs}
        if len(fields) != len(pairs):
            raise Invalid("a field appears twice")
        return cls(base_url(fields.get("url", "")), PublicKey.parse(fields.get("key"), "key"))

    def __str__(self) -> str:
        return f"{_VERSION}; url={self.url}; key={self.key}"

    def zone_line(self, domain: str) -> str:
        text = str(self)
        strings = (f'"{text[start : start + _MAX_STRING]}"' for start in range(0, len(text), _MAX_STRING))
        return f"{record_name(domain)}. 3600 IN TXT {' '.join(strings)}"


async def discover(dns: Dns, domain: str, known: PublicKey | None = None) -> Record:
    """The domain's record; among several, the one with the `known` key. Raises `Outage` if none is usable."""
    name, records, problem = record_name(domain), set(), None
    for text in await dns.txt(name):
        if text.partition(";")[0].strip() == _VERSION:
            try:
                records.add(Record.parse(text))
            except Invalid as error:
                problem = f"the TXT record at {name} is refused: {error}"
    if not records:
        raise Outage(problem or f"there is no TXT record at {name} that begins {_VERSION}")
    candidates = [record for record in records if record.key == known] or list(records)
    if len({record.key for record in candidates}) > 1:
        raise Outage(f"the TXT records at {name} name more than one key")
    return min(candidates, key=lambda record: record.url)
