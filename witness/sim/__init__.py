"""Internal. A registry that can fork, stall and lie, on loopback: what `witness demo` and the examples run against."""
