"""Internal. Findings, their life cycle, and the alerts that tell the operator of them."""

from witness.incidents.keys import evidence_keys, keep_keys, pinned_keys
from witness.incidents.lifecycle import (
    SYMPTOMS,
    abandon,
    announce,
    begin,
    clear,
    close,
    note,
    notify,
    report,
    report_fence,
    report_privately,
    restate,
)
from witness.incidents.shown import WITHHELD, incident_json, withheld
from witness.incidents.telling import tell_explained, tell_new_channels

__all__ = [
    "SYMPTOMS",
    "WITHHELD",
    "abandon",
    "announce",
    "begin",
    "clear",
    "close",
    "evidence_keys",
    "incident_json",
    "keep_keys",
    "note",
    "notify",
    "pinned_keys",
    "report",
    "report_fence",
    "report_privately",
    "restate",
    "tell_explained",
    "tell_new_channels",
    "withheld",
]
