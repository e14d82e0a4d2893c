"""Which picture each file holds. Renaming, copying or replacing files changes this table, and never a label."""

import sqlite3
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from alkit.data.folders import FileInfo
from alkit.io.marks import changed_at

MISSING = "missing"
_AT_HOME = "EXISTS (SELECT 1 FROM files WHERE picture = pictures.id AND problem = '')"


@dataclass
class Changes:
    """What became of answered pictures, by path."""

    gone: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    """Their path now holds another picture."""
    moved: list[str] = field(default_factory=list)
    saved_again: list[str] = field(default_factory=list)


def put_files(connection: sqlite3.Connection, files: Mapping[str, FileInfo]) -> Changes:
    """Record files that are new, have changed, or have the problem MISSING."""
    execute, changes = connection.execute, Changes()
    held: dict[str, int] = {}
    had_files = set()
    for path in files:  # All first leave their places, so that a swap or a renumbering needs no order.
        if row := execute("SELECT picture, problem FROM files WHERE path = ?", [path]).fetchone():
            held[path] = row[0]
            had_files |= set() if row[1] == MISSING else {path}
            execute("DELETE FROM files WHERE path = ?", [path])

    holds: dict[str, int] = {}

    def place(path: str, picture: int) -> None:
        holds[path] = picture
        execute("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [path, picture, *files[path]])

    def by_digest(digest: str) -> int | None:
        return (execute("SELECT id FROM pictures WHERE digest = ?", [digest]).fetchone() or [None])[0]

    for path, info in files.items():
        if not info.problem and (picture := by_digest(info.digest)):
            place(path, picture)
            execute("UPDATE pictures SET pixels = ?1 WHERE id = ?2 AND pixels != ?1", [info.pixels, picture])
    for path, info in files.items():
        if path in holds or info.problem == MISSING:
            continue
        if info.problem:  # Perhaps it is half copied. What it held is kept until it is known to hold another.
            place(path, held.get(path) or by_digest(f"none:{path}") or _add(connection, path, f"none:{path}", ""))
        elif picture := by_digest(info.digest):
            place(path, picture)
        elif picture := _same_picture(connection, info, held.get(path)):
            execute("UPDATE pictures SET digest = ?, pixels = ? WHERE id = ?", [info.digest, info.pixels, picture])
            place(path, picture)
            changes.saved_again += [path] * _answered(connection, picture)
        else:
            place(path, _add(connection, path, info.digest, info.pixels))

    for path, picture in held.items():
        if holds.get(path) == picture:
            continue
        until = changed_at(files[path].stamp) if path in holds else time.time()
        execute("INSERT INTO former VALUES (?, ?, ?)", [path, picture, until])
        if not _answered(connection, picture):
            continue
        at_home = execute(f"SELECT {_AT_HOME} FROM pictures WHERE id = ?", [picture]).fetchone()[0]
        if path in had_files:
            (changes.moved if at_home else changes.replaced if path in holds else changes.gone).append(path)
        if not (at_home or path in holds):
            execute("INSERT INTO files VALUES (?, ?, '', '', ?, '', '')", [path, picture, MISSING])
    arrived = [(picture, MISSING) for path, picture in holds.items() if held.get(path) != picture]
    connection.executemany("DELETE FROM files WHERE picture = ? AND problem = ?", arrived)
    return changes


def _add(connection: sqlite3.Connection, path: str, digest: str, pixels: str) -> int:
    taken = connection.execute("SELECT 1 FROM pictures WHERE key = ?", [path]).fetchone()
    row = digest, pixels, f"{path}#{digest}" if taken else path
    return connection.execute("INSERT INTO pictures (digest, pixels, key) VALUES (?, ?, ?)", row).lastrowid or 0


def _same_picture(connection: sqlite3.Connection, info: FileInfo, held: int | None) -> int | None:
    """A picture that has left no file and had these very pixels, or the one that this path held unreadably."""
    found = connection.execute(
        f"SELECT id FROM pictures WHERE pixels = ? AND pixels != '' AND NOT {_AT_HOME} LIMIT 2", [info.pixels]
    ).fetchall()
    found = (
        found or connection.execute("SELECT id FROM pictures WHERE id = ? AND digest LIKE 'none:%'", [held]).fetchall()
    )
    return found[0][0] if len(found) == 1 else None


def _answered(connection: sqlite3.Connection, picture: int) -> bool:
    return bool(connection.execute("SELECT label FROM pictures WHERE id = ?", [picture]).fetchone()[0])


def replaced_labels(connection: sqlite3.Connection) -> dict[int, str]:
    """For each unanswered picture, the label of the one whose place it took, if that is nowhere else."""
    rows = connection.execute(
        f"""SELECT new.id, pictures.label FROM former JOIN pictures ON pictures.id = former.picture
        JOIN files f ON f.path = former.path JOIN pictures new ON new.id = f.picture
        WHERE new.answer = 0 AND f.problem = '' AND pictures.label != '' AND NOT {_AT_HOME} ORDER BY until"""
    )
    return dict(rows)
