"""C2SP logs: `[[log]]` and `[[log_list]]`."""

from witness.config.values import Section


class LogSection(Section, frozen=True, kw_only=True):
    vkey: str
