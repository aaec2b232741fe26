"""Internal. A registry that can fork, stall and lie, and a world to run it in, for the demo and the tests."""
