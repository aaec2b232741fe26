"""Internal. Findings, their life cycle, and the alerts that tell the operator of them."""

from witness.incidents.lifecycle import (
    SYMPTOMS,
    WITHHELD,
    abandon,
    announce,
    begin,
    clear,
    close,
    incident_json,
    note,
    report,
    report_fence,
    restate,
    tell_new_channels,
    withheld,
)

__all__ = [
    "SYMPTOMS",
    "WITHHELD",
    "abandon",
    "announce",
    "begin",
    "clear",
    "close",
    "incident_json",
    "note",
    "report",
    "report_fence",
    "restate",
    "tell_new_channels",
    "withheld",
]
