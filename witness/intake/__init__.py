"""Internal. Getting heads and proofs: registry polls, tile polls, pushes and log lists."""
