"""Internal. How witnesses compare what they were shown: messages, the exchange, discovery and feeds."""
