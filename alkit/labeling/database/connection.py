"""Opening a project's database, one transaction at a time, and saying what its errors mean."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from alkit.errors import AlkitError, refuse_newer
from alkit.labeling.database.fingerprints import Fingerprints
from alkit.labeling.database.migration import keep_original, migrate, version_of
from alkit.labeling.database.schema import FORMAT, create_tables
from alkit.labeling.database.settings import Settings
from alkit.labeling.database.tokens import Tokens
from alkit.moved import old_methods

PATIENCE = 120.0
"""Seconds to wait for another process's transaction."""
DURABLE = ("synchronous = EXTRA", "fullfsync = ON")
"""The pragmas with which a transaction outlasts a power cut. macOS needs the second."""
_WRITE_CACHE = 128 * 1024
"""KiB."""
BACKUPS = ("backup.db", "backup.format2.db", "backup.format1.db")
"""The newest first. A migration leaves the others."""


class Damaged(AlkitError):
    """The database cannot be read."""


class Unwritable(AlkitError):
    """The database cannot be written: it is read-only, or its disk is full."""


@old_methods("labeling.released", "get", "set", "answer", "undo", "put_files", "fingerprint")
class Database(Fingerprints, Tokens):
    """A project's tables within one transaction. Its methods are in the modules beside this one."""

    @property
    def settings(self) -> Settings:
        return Settings(self.connection)

    def setting(self, name: str) -> Any:
        """A setting by its name, or None. To callers from outside, the classes and their descriptions are two."""
        if name in ("classes", "descriptions"):
            return self.classes().names if name == "classes" else self.classes().descriptions or None
        return self.settings.read(name)


@contextmanager
def connect(path: Path, write: bool = False, create: bool = False) -> Iterator[Database]:
    """One transaction. It is on disk when the block ends, or not at all. An older format is migrated first."""
    if not (create or path.is_file()):
        raise Damaged(f"{path} is gone. {recovery_advice(path.parent)}")
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as stored:
            for pragma in (*DURABLE, "trusted_schema = OFF"):
                stored.execute(f"PRAGMA {pragma}")
            if write:  # Readers are shut out from the moment that changes no longer fit into it.
                stored.execute(f"PRAGMA cache_size = -{_WRITE_CACHE}")
            connection = _migrated(stored, path, write) if 0 < version_of(stored) < FORMAT else stored
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if create:
                create_tables(connection)
            refuse_newer(f"The project {path.parent}", version_of(connection), FORMAT)
            if not version_of(connection):
                raise sqlite3.DatabaseError("it is empty")
            yield Database(connection, write)
            connection.commit()
    except sqlite3.DatabaseError as error:
        raise explained(error, path) from error


def _migrated(stored: sqlite3.Connection, path: Path, write: bool) -> sqlite3.Connection:
    if not (write or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))):  # On an archive's disk, say.
        copy = sqlite3.connect(":memory:", isolation_level=None)
        stored.backup(copy)
        migrate(copy, path.parent)
        return copy
    stored.execute("BEGIN IMMEDIATE")
    if version_of(stored) < FORMAT:  # Unless another process was quicker.
        keep_original(path)
        migrate(stored, path.parent)
    stored.execute("COMMIT")
    return stored


def explained(error: sqlite3.DatabaseError, path: Path) -> AlkitError:
    """An error of SQLite as one that names its cause and remedy."""
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return AlkitError(
            f"Another program has kept {path} locked for {PATIENCE:.0f} s. Nothing was changed. "
            "Let it finish, or close it if it is a database browser, and try again."
        )
    if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return Unwritable(f"Cannot write to {path}: {error}. Check its permissions; nothing was changed.")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return Unwritable(f"Cannot use {path}: {error}. Check the disk and its space; nothing was changed.")
    return Damaged(f"{path} is damaged ({error}). {recovery_advice(path.parent)}")


def has_backup(project: Path) -> bool:
    return any((project / name).is_file() for name in BACKUPS)


def recovery_advice(project: Path) -> str:
    return f"To get the labels back, run: alkit recover {project}{'' if has_backup(project) else ' --images DIR'}"
