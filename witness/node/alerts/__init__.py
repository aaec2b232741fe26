"""Internal. Telling the operator: the outbox, its channels, and what an alert says."""
