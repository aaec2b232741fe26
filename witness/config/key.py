"""`[key]`: where the witness's private key is."""

from pathlib import Path

from witness.config.values import Section


class KeySection(Section, frozen=True, kw_only=True):
    file: Path | None = None
