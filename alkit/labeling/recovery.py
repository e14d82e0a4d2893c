"""Rebuilding a damaged or deleted database from the copies beside it."""

import shutil
from json import JSONDecodeError
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import atomic, set_aside
from alkit.labeling import migration
from alkit.labeling.copies import BACKUP
from alkit.labeling.database import Damaged, connect


def is_whole(database: Path) -> bool:
    try:
        with connect(database) as db:
            return db.connection.execute("PRAGMA integrity_check").fetchone()[0] == "ok" and bool(db.get("root"))
    except (Damaged, JSONDecodeError):
        return False


def restore_backup(database: Path) -> Path | None:
    """Put the damaged database aside, and the newest whole backup in its place. Returns that backup."""
    if database.exists():
        if is_whole(database):
            raise AlkitError(f"{database} is whole, so there is nothing to recover.")
        kept = set_aside(database, "damaged")
        if (journal := database.with_name(f"{database.name}-journal")).exists():
            journal.rename(f"{kept}-journal")
        console.say(f"The damaged database is kept as {kept}.")
    for backup in (database.with_name(name) for name in (BACKUP, migration.BACKUP)):
        if backup.is_file():
            with backup.open("rb") as source, atomic(database) as file:
                shutil.copyfileobj(source, file)
            if is_whole(database):
                return backup
            database.unlink()
            set_aside(backup, "damaged")
    return None
