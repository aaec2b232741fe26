"""Internal. Wiring and the schedule."""
