"""The tables. `MIGRATIONS[n]` takes a store from version n to n + 1; a released one never changes."""

from witness.core.errors import LocalError

_LOG = "origin TEXT NOT NULL, name TEXT NOT NULL"
_HEAD = f"{_LOG}, size BIGINT NOT NULL, root BLOB NOT NULL, created_at BIGINT, signed TEXT NOT NULL"

_HELD = 2**62
# Version 1 held back what it committed after this revision, if it held back anything.
_RELEASED = f"""coalesce((SELECT CAST(value AS BIGINT) FROM named_values
                          WHERE name = 'released' AND value != 'null'), {_HELD})"""
_STATE = "origin, name, size, root, created_at, signed, from_size, from_root, grown_at"

# `rev` orders changes across the store, so that a peer can ask for all that came after a point.
MIGRATIONS = (
    (
        "CREATE TABLE revision (rev BIGINT NOT NULL)",
        "INSERT INTO revision VALUES (0)",
        "CREATE TABLE named_values (name TEXT PRIMARY KEY, value TEXT NOT NULL, public INTEGER NOT NULL)",
        f"""CREATE TABLE logs ({_HEAD}, from_size BIGINT, from_root BLOB, grown_at BIGINT NOT NULL,
            retired INTEGER NOT NULL, cosigned TEXT, rev BIGINT NOT NULL, PRIMARY KEY (origin, name))""",
        "CREATE INDEX logs_by_rev ON logs (rev)",
        f"""CREATE TABLE heads ({_HEAD}, standing TEXT NOT NULL, seen_at BIGINT NOT NULL, rev BIGINT,
            PRIMARY KEY (origin, name, size, root))""",
        "CREATE INDEX heads_by_rev ON heads (rev) WHERE rev IS NOT NULL",
        f"""CREATE TABLE questions ({_HEAD}, asker TEXT NOT NULL, hearsay INTEGER NOT NULL,
            asked_at BIGINT NOT NULL, tried_at BIGINT NOT NULL, tried_size BIGINT, failures INTEGER NOT NULL,
            failing_since BIGINT, unseen_since BIGINT, rev BIGINT,
            PRIMARY KEY (origin, name, size, root, asker))""",
        "CREATE INDEX questions_by_rev ON questions (rev) WHERE rev IS NOT NULL",
        "CREATE INDEX questions_by_asker ON questions (asker, origin, name)",
        f"""CREATE TABLE views ({_HEAD}, peer TEXT NOT NULL, seen_at BIGINT NOT NULL,
            PRIMARY KEY (peer, origin, name))""",
        f"""CREATE TABLE lines ({_LOG}, seq BIGINT NOT NULL, day TEXT NOT NULL, at BIGINT NOT NULL,
            status TEXT NOT NULL, size BIGINT, root BLOB, text BLOB NOT NULL, rev BIGINT NOT NULL,
            PRIMARY KEY (origin, seq))""",
        "CREATE INDEX lines_by_day ON lines (origin, day, name, size)",
        """CREATE TABLE days (origin TEXT NOT NULL, day TEXT NOT NULL, witness_key TEXT NOT NULL,
            lines BIGINT NOT NULL, bytes BIGINT NOT NULL, first_seq BIGINT NOT NULL, last_seq BIGINT NOT NULL,
            PRIMARY KEY (origin, day))""",
        f"""CREATE TABLE tips ({_LOG}, peer TEXT NOT NULL, size BIGINT NOT NULL, seq BIGINT NOT NULL,
            at BIGINT NOT NULL, text BLOB NOT NULL, rev BIGINT NOT NULL, PRIMARY KEY (peer, origin, name))""",
        f"""CREATE TABLE incidents (id TEXT PRIMARY KEY, {_LOG}, level TEXT NOT NULL, closed_at BIGINT,
            rev BIGINT NOT NULL, body TEXT NOT NULL)""",
        "CREATE INDEX open_incidents ON incidents (origin, name) WHERE closed_at IS NULL",
        "CREATE INDEX fork_incidents ON incidents (origin) WHERE level = 'diverged'",
        "CREATE TABLE evidence (rev BIGINT PRIMARY KEY, incident TEXT NOT NULL, body TEXT NOT NULL)",
        """CREATE TABLE outbox (id BIGINT PRIMARY KEY, channel TEXT NOT NULL, incident TEXT NOT NULL,
            body TEXT NOT NULL, due_at BIGINT NOT NULL, attempts INTEGER NOT NULL, error TEXT)""",
    ),
    (
        """CREATE TABLE custody (witness_key TEXT NOT NULL, provenance TEXT NOT NULL, stopped TEXT NOT NULL,
            run TEXT NOT NULL, since BIGINT NOT NULL, batch BIGINT NOT NULL, journaled BIGINT NOT NULL,
            reach INTEGER NOT NULL, shared INTEGER NOT NULL, pending INTEGER NOT NULL,
            remote TEXT NOT NULL, state_rev BIGINT NOT NULL)""",
        """INSERT INTO custody SELECT substr(value, 2, length(value) - 2),
            'upgraded', '', '', 0, 0, 0, 0, 0, 0, '', 0
            FROM named_values WHERE name = 'witness_key'""",
        """UPDATE custody SET stopped = 'Our key has signed something that this store never knew'
            WHERE EXISTS (SELECT 1 FROM named_values WHERE name = 'outrun')""",
        f"""CREATE TABLE marks ({_HEAD}, from_size BIGINT, from_root BLOB, grown_at BIGINT NOT NULL,
            cosigned TEXT, batch BIGINT NOT NULL, PRIMARY KEY (origin, name))""",
        "CREATE INDEX marks_by_batch ON marks (batch)",
        f"""INSERT INTO marks SELECT {_STATE}, cosigned, 0 FROM logs
            WHERE rev <= {_RELEASED} OR cosigned IS NOT NULL""",
        "ALTER TABLE logs RENAME TO logs_1",
        f"""CREATE TABLE logs ({_HEAD}, from_size BIGINT, from_root BLOB, grown_at BIGINT NOT NULL,
            retirement BIGINT NOT NULL, rev BIGINT NOT NULL, CONSTRAINT one_state PRIMARY KEY (origin, name))""",
        f"INSERT INTO logs SELECT {_STATE}, retired, rev FROM logs_1",
        "DROP TABLE logs_1",
        "CREATE INDEX logs_by_rev ON logs (rev)",
        "CREATE INDEX logs_by_name ON logs (name) WHERE name != ''",
        """CREATE TABLE chains (origin TEXT PRIMARY KEY, seq BIGINT NOT NULL, hash TEXT NOT NULL,
            adopted BIGINT NOT NULL, batch BIGINT NOT NULL)""",
        "ALTER TABLE lines RENAME COLUMN rev TO batch",
        f"UPDATE lines SET batch = CASE WHEN batch <= {_RELEASED} THEN 0 ELSE {_HELD} END",
        "CREATE INDEX lines_by_batch ON lines (origin, batch)",
        "CREATE INDEX gap_lines ON lines (origin) WHERE status = 'gap'",
        """CREATE TABLE receipts (origin TEXT NOT NULL, day TEXT NOT NULL, rev BIGINT NOT NULL,
            text BLOB NOT NULL, PRIMARY KEY (origin, rev))""",
        """CREATE TABLE explanations (incident TEXT PRIMARY KEY, tried_at BIGINT NOT NULL, inputs TEXT NOT NULL,
            complete INTEGER NOT NULL, brief TEXT NOT NULL, branches BLOB NOT NULL)""",
        "ALTER TABLE tips RENAME TO latest_lines",
        """DELETE FROM named_values WHERE name IN ('witness_key', 'released', 'grown-held-back', 'outrun')
            OR name LIKE 'clashing-lines/%'""",
        f"""CREATE TABLE scans ({_LOG}, part TEXT NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (origin, name, part))""",
        f"""CREATE TABLE matches (id TEXT PRIMARY KEY, {_LOG}, topic TEXT NOT NULL, alerted INTEGER NOT NULL,
            found_at BIGINT NOT NULL, rev BIGINT NOT NULL, body TEXT NOT NULL)""",
        "CREATE INDEX matches_by_rev ON matches (rev, alerted)",
        "CREATE INDEX alerted_matches ON matches (found_at) WHERE alerted = 1",
        f"""CREATE TABLE floods ({_LOG}, kind TEXT NOT NULL, topic TEXT NOT NULL, body TEXT NOT NULL,
            PRIMARY KEY (origin, name, kind, topic))""",
    ),
)

VERSION = len(MIGRATIONS)


def upgrade_from(version: int, where: str) -> list[str]:
    """The statements that bring a store up to date. One from a newer release is refused."""
    if version > VERSION:
        raise LocalError(
            f"the store {where} has version {version}, from a newer release; this one reads up to {VERSION}. "
            "Upgrade witness-node. The store was not touched."
        )
    return [statement for step in MIGRATIONS[version:] for statement in step]
