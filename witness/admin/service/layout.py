"""Where the service's files are. The units and `witnessctl` name the same places."""

from pathlib import Path

USER = "witness"
PROGRAM = Path("/opt/witness")
DATA = Path("/var/lib/witness")
SETTINGS = Path("/etc/witness")
CONFIG = SETTINGS / "witness.toml"
KEY = SETTINGS / "witness.key"
UNUSED = SETTINGS / "witness.key.unused"  # names a key that was made here, until it has a store
WITNESSCTL = Path("/usr/local/sbin/witnessctl")
UNITS = Path("/etc/systemd/system")
DAEMON, TIMER, ROUND = "witness.service", "witness-once.timer", "witness-once.service"
