"""A log that can be added to a configuration."""

import json
from dataclasses import dataclass

from witness.c2sp.heads import LogPin
from witness.config.logs import Api
from witness.core.encoding import printable
from witness.core.jsontext import Json


@dataclass(frozen=True, slots=True)
class Entry:
    pin: LogPin
    url: str | None
    api: Api
    source: str  # where its key is from
    max_silence: str | None = None

    def json(self) -> Json:
        return {
            "origin": self.pin.origin,
            "vkey": str(self.pin.key),
            "url": self.url,
            "api": self.api,
            "source": self.source,
        }

    def toml(self) -> list[str]:
        settings = {
            "vkey": str(self.pin.key),
            "origin": None if self.pin.origin == self.pin.key.name else self.pin.origin,
            "url": self.url,
            "api": None if self.api == "tiles" else self.api,
            "max_silence": self.max_silence,
        }
        lines = [
            f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in settings.items() if value
        ]
        return ["", f"# The key is from {printable(self.source)}", "[[log]]", *lines]
