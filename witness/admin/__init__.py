"""Internal. What commands do to a node at rest."""
