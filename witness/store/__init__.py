"""Internal. What a node remembers, behind one interface over SQLite and PostgreSQL."""
