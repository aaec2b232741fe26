"""Internal. The 1F916 dialect: wire formats and the registry client."""
