"""What a store takes with it to PostgreSQL: a copy does not become the original by moving."""

from msgspec.structs import replace

from witness.admin.inspection import own_keys
from witness.config.schema import Config
from witness.core.custody import Provenance
from witness.signer.copies import Records, note_copy
from witness.signer.journalfile import JournalFile
from witness.signer.marker import Marker
from witness.store.driver import Connection
from witness.store.store import Tx


def note_if_copy(config: Config, source: Connection) -> None:
    """The caller holds the file's write lock, so no node is ahead of what this reads."""
    tx, file = Tx(source, 0), JournalFile(replace(config, node=replace(config.node, store=None)))
    found = Records.read(file, own_keys(config, tx))
    upgraded = tx.custody.get().provenance is Provenance.UPGRADED  # the journal will show it at the start
    if not upgraded and not found.is_very_store(tx):
        note_copy(tx, found)


def leave_file(config: Config) -> None:
    """Once the witness has moved, no copy of the file from before may pass for the very store."""
    Marker(config.node.state_dir).remove()
