"""What a run ran on: capturing it, saying what differs now, and restoring its files."""

from witness.trail.environment.capturing import Captured, capture

__all__ = ["Captured", "capture"]
