"""Internal. Watching a 1F916 registry: polls, mirrors, its keys, and pushing countersignatures to it."""
