"""Internal. Heads from others, open questions, forks and evidence."""
