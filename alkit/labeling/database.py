"""A project's SQLite database. Answers are only ever added; an image's label is its latest one."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from alkit.data.folders import FileInfo
from alkit.errors import AlkitError, refuse_newer
from alkit.io.files import digest

FORMAT = 1
OUTLIER, SKIP, UNANSWERED = "outlier", "skip", ""

_SCHEMA = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE NOT NULL,
    stamp TEXT NOT NULL, digest TEXT NOT NULL, problem TEXT NOT NULL);
CREATE INDEX images_by_digest ON images (digest);
CREATE TABLE actions (id INTEGER PRIMARY KEY, source TEXT NOT NULL, time TEXT NOT NULL);
CREATE TABLE answers (
    id INTEGER PRIMARY KEY, action INTEGER NOT NULL REFERENCES actions,
    image INTEGER NOT NULL REFERENCES images, label TEXT NOT NULL, previous TEXT NOT NULL);
CREATE INDEX answers_by_image ON answers (image);
CREATE TABLE batches (id INTEGER PRIMARY KEY, context TEXT NOT NULL, state BLOB);
CREATE TABLE picks (
    batch INTEGER NOT NULL REFERENCES batches, image INTEGER NOT NULL REFERENCES images,
    suggestion TEXT NOT NULL, confidence REAL);
"""
# The answers that count for the image `i`: its own, and those of its byte-identical copies.
_LATEST = """(
    SELECT a.{} FROM images copy JOIN answers a ON a.image = copy.id
    WHERE copy.digest = i.digest ORDER BY a.id DESC LIMIT 1)"""
_LABEL = f"coalesce({_LATEST.format('label')}, '')"


class Image(NamedTuple):
    """A file of a project. `problem` says why it cannot be used, and `label` is empty until it is answered."""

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


@contextmanager
def connect(path: Path, write: bool = False, create: bool = False) -> Iterator["Database"]:
    """One transaction. It is on disk when the block ends, or not at all."""
    try:
        with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            if create:
                for statement in [*_SCHEMA.split(";"), f"PRAGMA user_version = {FORMAT}"]:
                    connection.execute(statement)
            [version] = connection.execute("PRAGMA user_version").fetchone()
            refuse_newer(f"The project {path.parent}", version, FORMAT)
            if not version:
                raise sqlite3.DatabaseError("it is empty")
            yield Database(connection)
            connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise AlkitError(
            f"Cannot use {path}: {error}. Check its space and permissions; nothing was changed."
        ) from error
    except sqlite3.DatabaseError as error:
        raise AlkitError(
            f"{path} is damaged ({error}). Restore it from a backup, or start a new project with "
            f"--labels {path.with_name('labels.csv')}."
        ) from error


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute, self._many = connection.execute, connection.executemany

    def get(self, name: str) -> Any:
        row = self._execute("SELECT value FROM settings WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else None

    def set(self, **values: Any) -> None:
        self._many("REPLACE INTO settings VALUES (?, ?)", [(name, json.dumps(value)) for name, value in values.items()])

    def files(self) -> dict[str, FileInfo]:
        return {
            path: FileInfo(*info) for path, *info in self._execute("SELECT path, stamp, digest, problem FROM images")
        }

    def put_files(self, files: Mapping[str, FileInfo]) -> None:
        for path, info in files.items():
            old = self._execute(f"SELECT id, digest, {_LABEL} FROM images i WHERE path = ?", [path]).fetchone()
            if old is None:  # An unreadable file has no digest, and is a copy of nothing.
                self._execute(
                    "INSERT INTO images VALUES (NULL, ?, ?, ?, ?)",
                    [path, info.stamp, info.digest or f"none:{path}", info.problem],
                )
                continue
            image, content, label = old
            copies = self._execute("SELECT id FROM images WHERE digest = ?", [content]).fetchall()
            self._execute(
                "UPDATE images SET stamp = ?, digest = ?, problem = ? WHERE id = ?",
                [info.stamp, info.digest or content, info.problem, image],
            )
            if label:  # An edited file leaves its copies; it and they all keep the label that they shared.
                self.answer({copy: label for [copy] in copies}, "file changed")

    def images(self) -> list[Image]:
        return [
            Image(*row)
            for row in self._execute(f"SELECT id, path, digest, problem, {_LABEL} FROM images i ORDER BY path")
        ]

    def fingerprint(self, images: Iterable[Image]) -> str:
        """Changes whenever training again would give another model."""
        return digest(self.get("classes"), self.get("config"), [(i.digest, i.label) for i in images if not i.problem])

    def path_of(self, image: int) -> str | None:
        row = self._execute("SELECT path FROM images WHERE id = ? AND problem = ''", [image]).fetchone()
        return row[0] if row else None

    def label_of(self, image: int) -> str:
        return self._execute(f"SELECT {_LABEL} FROM images i WHERE id = ?", [image]).fetchone()[0]

    def answer(self, labels: Mapping[int, str], source: str) -> int | None:
        """Record the answers that change something, as one action. Returns its id, if there were any."""
        action = None
        for image, label in labels.items():
            if (previous := self.label_of(image)) != label:
                now = datetime.now(UTC).isoformat(timespec="seconds")
                action = action or self._execute("INSERT INTO actions VALUES (NULL, ?, ?)", [source, now]).lastrowid
                self._execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?)", [action, image, label, previous])
        return action

    def undo(self, action: int) -> dict[int, str]:
        """Put back what an action replaced, except where someone has answered otherwise since."""
        rows = self._execute("SELECT image, label, previous FROM answers WHERE action = ?", [action]).fetchall()
        restored = {image: previous for image, label, previous in rows if self.label_of(image) == label}
        self.answer(restored, "undo")
        return restored

    def history(self) -> list[tuple[str, str, str, str]]:
        return self._execute(
            "SELECT path, label, source, time FROM answers a JOIN images i ON i.id = a.image "
            "JOIN actions ON actions.id = a.action ORDER BY a.id"
        ).fetchall()

    def last_batch(self) -> Batch | None:
        row = self._execute("SELECT id, context, state FROM batches ORDER BY id DESC LIMIT 1").fetchone()
        return Batch(*row) if row else None

    def picks(self, batch: int | None = None) -> list[Pick]:
        """The usable images of a batch, by default the last, with their labels as they are now."""
        rows = self._execute(
            f"SELECT i.id, path, suggestion, confidence, {_LABEL} FROM picks JOIN images i ON i.id = image "
            "WHERE batch = coalesce(?, (SELECT max(id) FROM batches)) AND problem = '' ORDER BY picks.rowid",
            [batch],
        )
        return [Pick(*row) for row in rows]

    def add_batch(self, batch: Batch, picks: Iterable[Pick]) -> None:
        self._execute("UPDATE batches SET state = NULL")
        self._execute("INSERT INTO batches VALUES (?, ?, ?)", [batch.number, batch.context, batch.state])
        self._many(
            "INSERT INTO picks VALUES (?, ?, ?, ?)", [(batch.number, p.id, p.suggestion, p.confidence) for p in picks]
        )
