"""Internal. Heads and evidence as they travel, in either dialect, and the keys that open them."""
