"""The two copies of a project's labels: labels.csv for people, and backup.db for `alkit recover`."""

import sqlite3
from contextlib import closing
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import atomic, file_digest, set_aside
from alkit.io.tables import read_csv, write_csv
from alkit.labeling.database import SKIP, Database, Image, connect
from alkit.labeling.schema import TABLES, create_tables

BACKUP, LABELS = "backup.db", "labels.csv"
_IN_USE = " UNION ".join(f"SELECT picture FROM {table}" for table in ("answers", "picks", "audit_items"))
_WHICH = {"pictures": f"WHERE id IN ({_IN_USE})", **dict.fromkeys(("files", "former"), f"WHERE picture IN ({_IN_USE})")}


def labeled_files(db: Database) -> list[Image]:
    rows = db.connection.execute(
        "SELECT p.id, path, p.digest, problem, label FROM pictures p JOIN files ON picture = p.id "
        "WHERE label NOT IN ('', ?) ORDER BY path",
        [SKIP],
    )
    return list(map(Image._make, rows))


def copies_lag(db: Database) -> bool:
    return (db.get("copies") or {}).get("action") != db.last_action()


def write_copies(database: Path) -> None:
    """Bring both up to date. Neither ever replaces a file that holds more than the database knows."""
    table, backup = database.with_name(LABELS), database.with_name(BACKUP)
    with connect(database, write=True) as db:  # The lock keeps an older state from being written last.
        labels = [(image.path, image.label) for image in labeled_files(db)]
        if table.is_symlink() or (table.exists() and _was_edited(db, table, labels)):
            kept = set_aside(table, "edited")
            console.warn(
                f"{table} was changed outside the project, and is now {kept}. "
                f"To take its answers, run: alkit teach {database.parent} {kept}"
            )
        write_csv(table, ["path", "label"], labels)
        db.set(copies={"action": db.last_action(), "table": file_digest(table)})
        if backup.is_symlink() or _last_action(backup) > db.last_action():
            console.warn(f"{backup} was ahead of the database, and is kept as {set_aside(backup, 'later')}.")
        with atomic(backup) as file:
            file.write(_without_the_pool(db))


def _was_edited(db: Database, table: Path, labels: list[tuple[str, str]]) -> bool:
    written = db.get("copies")
    if written and table.is_file() and file_digest(table) == written["table"]:
        return False
    try:
        rows = {tuple(row.values()) for _, row in read_csv(table, ["path", "label"])}
    except AlkitError:
        return True
    # Format 1 did not note what it wrote, and its copy may lag.
    return not rows <= {*labels, *(() if written else (answer[:2] for answer in db.history()))}


def _last_action(backup: Path) -> int:
    try:
        with connect(backup) as db:
            return db.last_action()
    except AlkitError:
        return 0


def _without_the_pool(db: Database) -> bytes:
    """The database but for the pictures that nothing refers to, which a scan finds again."""
    with closing(sqlite3.connect(":memory:")) as copy:
        create_tables(copy)
        for table in TABLES:
            rows = db.connection.execute(f"SELECT * FROM {table} {_WHICH.get(table, '')} ORDER BY rowid")
            copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows.description))})", rows)
        copy.commit()
        return copy.serialize()
