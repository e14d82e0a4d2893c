"""The user's own embeddings. The project keeps them by picture, so that they follow a rename or a change of tags.

A small project keeps them in one .npz file, and a large one as `own_vectors` describes.
"""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from alkit.io.files import atomic, file_digest, inside
from alkit.labeling.database import Database, Image, connect
from alkit.labeling.database.records import EXAMPLES
from alkit.labeling.formats.embeddings import read_embeddings
from alkit.labeling.learning.own_matching import Matcher
from alkit.labeling.learning.own_vectors import (
    add_vectors,
    import_vectors,
    is_mapped,
    vectors_name,
    warn_of_loss,
)
from alkit.labeling.media.finder import Finder
from alkit.labeling.vectors.rows import Rows
from alkit.labeling.vectors.store import FOLDER
from alkit.sources.opening import Address


class Features(NamedTuple):
    """A table [N, D] of features, and each digest's row in it."""

    rows: Mapping[str, int]
    table: NDArray[np.float32] | Rows

    def of(self, digests: Sequence[str]) -> NDArray[np.float32]:
        rows = np.array([self.rows[content] for content in digests], np.intp)
        return self.table.read(rows).astype(np.float32) if isinstance(self.table, Rows) else self.table[rows]

    @property
    def width(self) -> int:
        return self.table.width if isinstance(self.table, Rows) else self.table.shape[1]


_NONE = Features({}, np.empty((0, 0), np.float32))


def read_features(file: Path, images: Sequence[Image], root: Address) -> Features:
    """A file of embeddings, matched to some images by their paths."""
    return _matched(file, images, root)[0]


def _matched(file: Path, images: Sequence[Image], root: Address) -> tuple[Features, Matcher]:
    paths, table = read_embeddings(file)
    matcher = Matcher(file, np.unique(np.array([image.id for image in images], np.int64)))
    rows: dict[str, int] = {}
    for row, image in matcher.match(Finder(images, root), paths).items():
        rows.setdefault(image.digest, row)
    matcher.finish(root)
    return Features(rows, table), matcher


def _keeps_vectors(database: Path) -> bool:
    """Once it does, a project goes on so, also if it becomes small again."""
    with connect(database) as db:
        return db.is_large() or is_mapped(db.settings.features)


def import_features(database: Path, file: Path) -> None:
    """Take a file's rows. Pictures that it lacks keep the rows they have, if those are of the same length."""
    if _keeps_vectors(database):
        import_vectors(database, file)
        return
    with connect(database) as db:
        images = [image for image in db.images() if not image.problem]
        root, old = db.settings.root, stored_features(db, database.parent) or _NONE
    new, matcher = _matched(file, images, root)
    with connect(database) as db:
        matcher.refuse_if_stale(db)
    matcher.warn_of_other_length(new.width, old.width)
    covered = {*new.rows, *(old.rows if old.width == new.width else ())}
    missing = [image.path for image in images if image.digest not in covered and EXAMPLES not in image.path]
    matcher.refuse_missing(missing, len(missing))
    add_features(database, list(new.rows), new.of(list(new.rows)), old)


def add_features(database: Path, digests: list[str], rows: NDArray[np.float32], old: Features) -> None:
    """Store the rows of some pictures, together with the project's `old` ones if those are of the same length."""
    if _keeps_vectors(database):
        add_vectors(database, digests, rows)
        return
    new = set(digests)
    kept = [content for content in old.rows if content not in new and old.width == rows.shape[1]]
    table = np.concatenate([rows, *([old.of(kept)] if kept else [])])
    with atomic(draft := database.parent / "features" / "new.npz") as target:
        np.savez(target, digests=np.array([*digests, *kept], "S32"), features=table)
    name = f"features/{file_digest(draft)}.npz"
    draft.replace(database.parent / name)
    with connect(database, write=True) as db:
        earlier, db.settings.features = db.settings.features, name
    if earlier and earlier != name:
        inside(database.parent / "features", Path(earlier).name).unlink(missing_ok=True)


def stored_features(db: Database, project: Path) -> Features | None:
    """The project's own embeddings, under the digests of all of a picture's files. None if it has a backbone."""
    if not (name := db.settings.features):
        return None
    if is_mapped(name):
        if not len(mapped := Rows(inside(project / FOLDER, vectors_name(name)))):
            warn_of_loss(project, mapped.folder)
        return Features(_MappedRows(mapped, db.same_pictures()), mapped)
    try:
        with np.load(inside(project, name), allow_pickle=False) as arrays:
            rows, table = {content.decode(): row for row, content in enumerate(arrays["digests"])}, arrays["features"]
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        warn_of_loss(project, project / name)
        return _NONE
    pairs = db.same_pictures()
    for own, other in pairs:
        if other in rows:  # The first of equals is the newest.
            rows[own] = min(rows[other], rows.get(own, len(table)))
    return Features(rows | {other: rows[own] for own, other in pairs if own in rows}, table)


class _MappedRows(Mapping[str, int]):
    """The newest row of each digest's picture, looked up when it is asked for. `pairs` are `db.same_pictures()`."""

    def __init__(self, rows: Rows, pairs: Sequence[tuple[str, str]]) -> None:
        self._rows = rows
        self._same: dict[str, list[str]] = {}
        for own, other in pairs:
            self._same[other] = self._same.setdefault(own, [own])
            self._same[own].append(other)

    def __getitem__(self, digest: str) -> int:
        if (row := int(self._rows.of_digests(self._same.get(digest, [digest])).max())) < 0:
            raise KeyError(digest)
        return row

    def __iter__(self) -> Iterator[str]:
        stored = (content.decode() for content in self._rows.digests)
        return iter({digest for content in stored for digest in self._same.get(content, [content])})

    def __len__(self) -> int:
        return sum(1 for _ in self)
