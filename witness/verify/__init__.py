"""Internal. The offline verifier, and the fetching of what it needs."""
