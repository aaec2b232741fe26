"""Where the node sends things: `[[alert]]`, `[[publish]]` and `[[subscriber]]`."""

from witness.config.values import Section, Url


class AlertSection(Section, frozen=True, kw_only=True):
    webhook: Url
