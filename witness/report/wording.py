"""What the terminal and the page both say of a log."""

from witness.core.jsontext import Json


def compared(log: Json) -> str:
    """Completes "compared ..." for a row of a snapshot's `logs`."""
    found = log["compared"]
    if not found["others"]:
        return "with nobody"
    furthest = f"up to {found['furthest_size']:,} with {_others(found['furthest_others'])}"
    if found["others"] == found["furthest_others"]:
        return furthest
    return f"{furthest}, and up to {found['size']:,} with {found['others']}"


def _others(count: int) -> str:
    return f"{count} other{'s' * (count != 1)}"
