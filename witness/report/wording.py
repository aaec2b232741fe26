"""What the terminal and the page both say of a log."""

from witness.core.jsontext import Json
from witness.core.wording import counted


def compared(log: Json) -> str:
    """Completes "compared ..." for a row of a snapshot's `logs`."""
    found = log["compared"]
    if not found["others"]:
        return "with nobody"
    furthest = f"up to {found['furthest_size']:,} with {counted(found['furthest_others'], 'other')}"
    if found["others"] == found["furthest_others"]:
        return furthest
    return f"{furthest}, and up to {found['size']:,} with {found['others']}"
