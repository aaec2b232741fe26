"""Internal. Where `[[log]]` entries come from: the logs that we know by name, and others' lists of logs."""
