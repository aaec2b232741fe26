"""Internal. What the node gives to everybody: day files, publishers, subscribers and receipts."""
