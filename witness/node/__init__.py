"""Internal. What a running node does: watch, mirror, compare, publish, alert and schedule."""
