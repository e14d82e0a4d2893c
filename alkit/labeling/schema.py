"""The tables of a project. A label belongs to a picture, which is known by its content; a file is where it is now."""

import sqlite3

FORMAT = 2

TABLES = {
    "settings": "name TEXT PRIMARY KEY, value TEXT NOT NULL",
    # `key` seeds a picture's place in the pool: the path that it first had. `answer` is the one that counts now,
    # and `label` repeats it. A file that could never be read has a picture too, with the digest 'none:PATH'.
    "pictures": """id INTEGER PRIMARY KEY, digest TEXT UNIQUE NOT NULL, pixels TEXT NOT NULL, key TEXT UNIQUE NOT NULL,
        label TEXT NOT NULL DEFAULT '', answer INTEGER NOT NULL DEFAULT 0""",
    # An answered picture that has no other file keeps its last one, with the problem 'missing'.
    "files": """path TEXT PRIMARY KEY, picture INTEGER NOT NULL REFERENCES pictures, stamp TEXT NOT NULL,
        digest TEXT NOT NULL, problem TEXT NOT NULL, note TEXT NOT NULL, pixels TEXT NOT NULL""",
    # Until when a path held a picture, so that a file of answers from before a rename can still be understood.
    "former": "path TEXT NOT NULL, picture INTEGER NOT NULL REFERENCES pictures, until REAL NOT NULL",
    # `kind` is answer, tool, undo or classes. `details` is JSON: for an edit of the classes, what undoes it.
    "actions": """id INTEGER PRIMARY KEY, source TEXT NOT NULL, time TEXT NOT NULL, moment REAL NOT NULL,
        author TEXT NOT NULL, kind TEXT NOT NULL, details TEXT""",
    # `path` is where the picture was then, and `replaced` the answer that counted before.
    "answers": """id INTEGER PRIMARY KEY, action INTEGER NOT NULL REFERENCES actions,
        picture INTEGER NOT NULL REFERENCES pictures, path TEXT NOT NULL, label TEXT NOT NULL,
        previous TEXT NOT NULL, replaced INTEGER NOT NULL""",
    # `action` is the last one that the batch's model knew of.
    "batches": "id INTEGER PRIMARY KEY, context TEXT NOT NULL, state BLOB, action INTEGER NOT NULL",
    # `path` is the one that was last handed out.
    "picks": """batch INTEGER NOT NULL REFERENCES batches, picture INTEGER NOT NULL REFERENCES pictures,
        path TEXT NOT NULL, suggestion TEXT NOT NULL, confidence REAL""",
    # `design` and `scores` are JSON: the judged model and the strata; a picture's probabilities at the draw.
    "audits": "id INTEGER PRIMARY KEY, design TEXT NOT NULL",
    "audit_items": """audit INTEGER NOT NULL REFERENCES audits, picture INTEGER NOT NULL REFERENCES pictures,
        path TEXT NOT NULL, stratum INTEGER NOT NULL, scores TEXT NOT NULL""",
}
_INDEXED = ("files (picture)", "answers (picture)", "answers (action)", "picks (batch, picture)", "pictures (pixels)")


def create_tables(connection: sqlite3.Connection) -> None:
    for name, columns in TABLES.items():
        connection.execute(f"CREATE TABLE {name} ({columns})")
    for number, columns in enumerate(_INDEXED):
        connection.execute(f"CREATE INDEX index_{number} ON {columns}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")
