"""Internal. The HTTP routes. None needs a password, because none can change a setting or end an incident."""
