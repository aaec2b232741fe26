"""Programs for working on witness-node. They are not installed with it."""
