"""Internal. What the node gives to everybody: the published files, publishers and subscribers."""
