"""A project's SQLite database. Answers are only ever added; a picture's label is its latest one."""

import getpass
import json
import os
import secrets
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from alkit.data.folders import FileInfo
from alkit.errors import AlkitError, refuse_newer
from alkit.io.files import atomic, digest, set_aside
from alkit.labeling import migration, pictures
from alkit.labeling.schema import FORMAT as FORMAT, create_tables

OUTLIER, SKIP, UNANSWERED = "outlier", "skip", ""
PATIENCE = 120.0
"""Seconds to wait for another process's transaction."""


class Damaged(AlkitError):
    """The database cannot be read."""


class ReadOnly(AlkitError):
    """The database cannot be written."""


class Image(NamedTuple):
    """A file of a project. `id` is its picture's, which copies share and which outlives a rename.

    `problem` says why it cannot be used, and `label` is empty until it is answered.
    """

    id: int
    path: str
    digest: str
    problem: str
    label: str


class Pick(NamedTuple):
    """An image of a batch, with the model's suggestion and, once it has one, its answer."""

    id: int
    path: str
    suggestion: str
    confidence: float | None
    label: str = UNANSWERED


@dataclass
class Batch:
    number: int
    context: str
    """A hash of the classes and options; the strategy's state holds only while it stays the same."""
    state: bytes | None
    action: int = 0
    """The last action that its model knew of."""


@contextmanager
def connect(path: Path, write: bool = False, create: bool = False) -> Iterator["Database"]:
    """One transaction. It is on disk when the block ends, or not at all. An older format is migrated first."""
    if not (create or path.is_file()):
        raise Damaged(f"{path} is gone. {recovery_advice(path.parent)}")
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as stored:
            for pragma in ("synchronous = EXTRA", "fullfsync = ON", "trusted_schema = OFF"):  # macOS needs fullfsync.
                stored.execute(f"PRAGMA {pragma}")
            connection = _migrated(stored, path, write) if _version(stored) == 1 else stored
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if create:
                create_tables(connection)
            refuse_newer(f"The project {path.parent}", _version(connection), FORMAT)
            if not _version(connection):
                raise sqlite3.DatabaseError("it is empty")
            yield Database(connection)
            connection.execute("COMMIT")
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from error


@contextmanager
def snapshot(path: Path) -> Iterator["Database"]:
    """A copy in memory, for reading all of a large project: answers wait for as long as the file is being read."""
    with closing(sqlite3.connect(":memory:")) as copy:
        with connect(path) as db:
            db.connection.backup(copy)
        try:
            yield Database(copy)
        except sqlite3.DatabaseError as error:
            raise _explained(error, path) from error


def _version(connection: sqlite3.Connection) -> int:
    return connection.execute("PRAGMA user_version").fetchone()[0]


def _migrated(stored: sqlite3.Connection, path: Path, write: bool) -> sqlite3.Connection:
    if not (write or (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK))):  # On an archive's disk, say.
        copy = sqlite3.connect(":memory:", isolation_level=None)
        stored.backup(copy)
        migration.migrate(copy, path.parent)
        return copy
    stored.execute("BEGIN IMMEDIATE")
    if _version(stored) == 1:  # Unless another process was quicker.
        backup, content = path.with_name(migration.BACKUP), stored.serialize()
        if backup.is_symlink() or (backup.exists() and backup.read_bytes() != content):
            set_aside(backup, "earlier")
        with atomic(backup) as file:
            file.write(content)
        migration.migrate(stored, path.parent)
    stored.execute("COMMIT")
    return stored


def _explained(error: sqlite3.DatabaseError, path: Path) -> AlkitError:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return AlkitError(
            f"Another program has kept {path} locked for {PATIENCE:.0f} s. Nothing was changed. "
            "Let it finish, or close it if it is a database browser, and try again."
        )
    if code.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return ReadOnly(f"Cannot write to {path}: {error}. Check its permissions; nothing was changed.")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return AlkitError(f"Cannot use {path}: {error}. Check the disk and its space; nothing was changed.")
    return Damaged(f"{path} is damaged ({error}). {recovery_advice(path.parent)}")


def recovery_advice(project: Path) -> str:
    has_backup = any((project / name).is_file() for name in ("backup.db", migration.BACKUP))
    return f"To get the labels back, run: alkit recover {project}{'' if has_backup else ' --images DIR'}"


def default_author() -> str:
    with suppress(OSError, KeyError):
        return os.environ.get("ALKIT_AUTHOR") or getpass.getuser()
    return ""


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._execute, self._many = connection.execute, connection.executemany

    def get(self, name: str) -> Any:
        row = self._execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else None

    def set(self, **values: Any) -> None:
        self._many("REPLACE INTO settings VALUES (?, ?)", [(name, json.dumps(value)) for name, value in values.items()])

    def files(self) -> dict[str, FileInfo]:
        rows = self._execute("SELECT path, stamp, digest, problem, note, pixels FROM files")
        return {row[0]: FileInfo._make(row[1:]) for row in rows}

    def put_files(self, files: Mapping[str, FileInfo]) -> pictures.Changes:
        if files:
            self.set(files_version=secrets.token_hex(8))
        return pictures.put_files(self.connection, files)

    def images(self, by_content: bool = False) -> list[Image]:
        """In the order of their paths, or of their contents: SQLite sorts without holding up other threads."""
        rows = self._execute(
            "SELECT p.id, path, p.digest, problem, label FROM files JOIN pictures p ON p.id = picture "
            f"ORDER BY {'p.digest, ' if by_content else ''}path"
        )
        return list(map(Image._make, rows))

    def keys(self) -> dict[int, str]:
        """What seeds each picture's place in the pool."""
        return dict(self._execute("SELECT id, key FROM pictures"))

    def fingerprint(self, images: Iterable[Image]) -> str:
        """Changes whenever the pictures, labels, classes or options do. Paths do not count."""
        return digest(self.model_inputs(images))

    def model_inputs(self, images: Iterable[Image], hide_audit: bool = True) -> dict[str, str]:
        """What a model is made of. An audit's answers do not count while its model is otherwise up to date."""
        usable = [image for image in images if not image.problem]
        later = [value for name in ("features", "descriptions") if (value := self.get(name))]
        options = digest(self.get("classes"), self.get("config"), *later)

        def inputs(hidden: Container[int]) -> dict[str, str]:
            labels = {image.digest: "" if image.id in hidden else image.label for image in usable}
            return {"labels": digest([(content, labels[content]) for content in sorted(labels)]), "options": options}

        audit = self.last_audit() if hide_audit else None
        return audit["inputs"] if audit and inputs(self.audited()) == audit["inputs"] else inputs(())

    def last_audit(self) -> dict[str, Any] | None:
        row = self._execute("SELECT id, design FROM audits ORDER BY id DESC LIMIT 1").fetchone()
        return {"number": row[0], **json.loads(row[1])} if row else None

    def audited(self) -> frozenset[int]:
        """The pictures of the last audit."""
        rows = self._execute("SELECT picture FROM audit_items WHERE audit = (SELECT max(id) FROM audits)")
        return frozenset(picture for [picture] in rows)

    def path_of(self, image: int) -> str | None:
        return self._execute("SELECT min(path) FROM files WHERE picture = ? AND problem = ''", [image]).fetchone()[0]

    def label_of(self, image: int) -> str:
        return self._execute("SELECT label FROM pictures WHERE id = ?", [image]).fetchone()[0]

    def labeled_count(self) -> int:
        return self._execute("SELECT count(*) FROM pictures WHERE label NOT IN ('', ?)", [SKIP]).fetchone()[0]

    def last_action(self) -> int:
        return self._execute("SELECT coalesce(max(id), 0) FROM actions").fetchone()[0]

    def begin_action(self, source: str, author: str | None, kind: str, details: Any = None) -> int:
        now = datetime.now(UTC)
        row = [source, now.isoformat(timespec="seconds"), now.timestamp(), author or default_author(), kind]
        row.append(None if details is None else json.dumps(details))
        return self._execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0

    def answer(
        self,
        labels: Mapping[int, str],
        source: str,
        author: str | None = None,
        kind: str = "answer",
        paths: Mapping[int, str] | None = None,
    ) -> int | None:
        """Record the answers that change something, as one action. Returns its id, if there were any."""
        if not (changes := {image: label for image, label in labels.items() if self.label_of(image) != label}):
            return None
        action = self.begin_action(source, author, kind)
        self.record(action, changes, paths)
        return action

    def record(self, action: int, labels: Mapping[int, str], paths: Mapping[int, str] | None = None) -> None:
        """Add answers to an action. `paths` say which of a picture's copies was meant."""
        for image, label in labels.items():
            answer = self._execute(
                "INSERT INTO answers SELECT NULL, ?, id, coalesce(?, key), ?, label, answer FROM pictures WHERE id = ?",
                [action, (paths or {}).get(image) or self.path_of(image), label, image],
            ).lastrowid
            self._execute("UPDATE pictures SET label = ?, answer = ? WHERE id = ?", [label, answer, image])

    def undo(self, action: int, author: str | None = None) -> dict[int, str]:
        """Put back what an action replaced, except where someone has answered since."""
        rows = self._execute(
            "SELECT picture, previous, replaced FROM answers a JOIN pictures p ON p.id = picture AND p.answer = a.id "
            "WHERE action = ? ORDER BY a.id",
            [action],
        ).fetchall()
        restored = {image: previous for image, previous, _ in rows}
        if restored:
            self.record(self.begin_action("undo", author, "undo", {"undoes": action}), restored)
            # The earlier answer counts again, so that its own action can be undone next.
            self._many("UPDATE pictures SET answer = ? WHERE id = ?", [(earlier, i) for i, _, earlier in rows])
        return restored

    def history(self) -> list[tuple[str, str, str, str]]:
        return [row[:4] for row in self.authored_history()]

    def authored_history(self, picture: int | None = None) -> list[tuple[str, str, str, str, str]]:
        """(path, label, source, time, author) of every answer, under its picture's path of today.

        An edit of the classes that changed no answer has a row without a path.
        """
        return self._execute(
            """SELECT coalesce(
                (SELECT path FROM files WHERE path = a.path AND picture = a.picture),
                (SELECT min(path) FROM files WHERE picture = a.picture),
                a.path || ' (replaced)', ''), coalesce(label, ''), source, time, author
            FROM actions LEFT JOIN answers a ON actions.id = a.action
            WHERE a.picture = ?1 OR ?1 IS NULL ORDER BY actions.id, a.id""",
            [picture],
        ).fetchall()

    def last_batch(self) -> Batch | None:
        row = self._execute("SELECT id, context, state, action FROM batches ORDER BY id DESC LIMIT 1").fetchone()
        return Batch(*row) if row else None

    def picks(self, batch: int | None = None) -> list[Pick]:
        """The usable images of a batch, by default the last, with their paths and labels as they are now."""
        rows = self._execute(
            """SELECT p.id, coalesce(
                (SELECT path FROM files WHERE path = k.path AND picture = p.id AND problem = ''),
                (SELECT min(path) FROM files WHERE picture = p.id AND problem = '')), suggestion, confidence, label
            FROM picks k JOIN pictures p ON p.id = k.picture
            WHERE batch = coalesce(?, (SELECT max(id) FROM batches)) ORDER BY k.rowid""",
            [batch],
        )
        return [Pick(*row) for row in rows if row[1]]

    def add_batch(self, batch: Batch, picks: Iterable[Pick]) -> None:
        self._execute("UPDATE batches SET state = NULL")
        self._execute(
            "INSERT INTO batches VALUES (?, ?, ?, ?)", [batch.number, batch.context, batch.state, batch.action]
        )
        self._many(
            "INSERT INTO picks VALUES (?, ?, ?, ?, ?)",
            [(batch.number, p.id, p.path, p.suggestion, p.confidence) for p in picks],
        )

    def batch_of_picks(self) -> dict[int, int]:
        """The last batch that each picture was in."""
        return dict(self._execute("SELECT picture, batch FROM picks ORDER BY batch"))

    def hand_out(self, picks: Iterable[Pick]) -> None:
        """Note under which paths the last batch has gone out."""
        self._many(
            "UPDATE picks SET path = ?1 WHERE picture = ?2 AND batch = (SELECT max(id) FROM batches) AND path != ?1",
            [(pick.path, pick.id) for pick in picks],
        )

    def answers_past_batch(self) -> int:
        """How many pictures outside the last batch have been answered since it was chosen."""
        return self._execute(
            """WITH last AS (SELECT id, action FROM batches ORDER BY id DESC LIMIT 1)
            SELECT count(*) FROM pictures p JOIN answers a ON a.id = p.answer, last
            WHERE a.action > last.action AND p.id NOT IN (SELECT picture FROM picks WHERE batch = last.id)"""
        ).fetchone()[0]
