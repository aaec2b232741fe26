"""Retiring a log that has ended. Its state is kept, so that it can never be signed afresh."""

from msgspec.structs import replace

from witness import incidents
from witness.core.findings import Level
from witness.core.head import LogId
from witness.runtime.context import Context
from witness.store.store import Tx


def retire(ctx: Context, tx: Tx, log: LogId) -> None:
    """Nothing more is expected of the log. Evidence against it still stands, and is still taken in."""
    tx.outdate_copies()
    tx.logs.set_retired(log, True)
    tx.questions.close_log(log)
    for incident in tx.incidents.open_of(log):
        if incident.level is not Level.DIVERGED:
            incidents.close(ctx, tx, replace(incident, resolution="The log was retired."), "resolved")


def undo(tx: Tx, log: LogId) -> None:
    tx.outdate_copies()
    tx.logs.set_retired(log, False)
