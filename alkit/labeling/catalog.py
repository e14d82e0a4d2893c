"""All of a project's pictures as arrays in memory, so that 100,000 can be filtered in a moment."""

import numpy as np

from alkit.labeling.database import Database


class Catalog:
    """One entry for each usable picture, by path. The database stays the truth, and `catch_up` follows it."""

    def __init__(self, db: Database) -> None:
        self.version = db.get("files_version")
        rows = db.connection.execute(
            """SELECT p.id, min(path), label, answer FROM pictures p JOIN files ON picture = p.id AND problem = ''
            GROUP BY p.id ORDER BY 2"""
        ).fetchall()
        self.ids = np.array([row[0] for row in rows], np.int64)
        self.paths: list[str] = [row[1] for row in rows]
        self.labels = np.array([row[2] for row in rows], object)
        self.place_of = np.full(self.ids.max(initial=0) + 1, -1)
        self.place_of[self.ids] = np.arange(len(rows))
        self._seen = last_answer(db)
        self.folders = sorted({path.rpartition("/")[0] for path in self.paths} - {""})

    def catch_up(self, db: Database) -> "Catalog":
        """Itself with the latest answers, or a new one if files have changed."""
        if db.get("files_version") != self.version or last_answer(db) < self._seen:
            return Catalog(db)
        for picture, label, _ in changes_since(db, self._seen):
            if picture < len(self.place_of) and self.place_of[picture] >= 0:
                self.labels[self.place_of[picture]] = label
        self._seen = last_answer(db)
        return self

    def places(self, ids: "np.ndarray | list[int]") -> np.ndarray:
        """-1 for a picture that it does not have."""
        ids = np.asarray(ids, np.int64)
        return np.where(ids < len(self.place_of), self.place_of[ids.clip(max=len(self.place_of) - 1)], -1)


def last_answer(db: Database) -> int:
    return db.connection.execute("SELECT coalesce(max(id), 0) FROM answers").fetchone()[0]


def changes_since(db: Database, answer: int) -> list[tuple[int, str, int]]:
    """The picture, its label and the answer that counts, wherever there has been a later answer."""
    return db.connection.execute(
        "SELECT id, label, answer FROM pictures WHERE id IN (SELECT picture FROM answers WHERE id > ?)", [answer]
    ).fetchall()
