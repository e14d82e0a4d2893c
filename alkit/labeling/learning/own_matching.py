"""Matching the rows of a file of embeddings to pictures, block by block, in a few bytes for each picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.labeling.database import Database, Image
from alkit.labeling.formats.entry import Entry
from alkit.labeling.media.finder import Finder

NAMED = 5
"""How many paths a message names."""


class Matcher:
    """Remembers which of some pictures, given by their ascending ids, a file has had a row for."""

    def __init__(self, file: Path, ids: NDArray[np.int64]) -> None:
        self.file, self.ids = file, ids
        self.has_row = np.zeros(len(ids), bool)
        self._first_paths = np.zeros(len(ids), np.int64)
        """A hash of the path under which each had its first row. Its copies may have rows too."""
        self._copies: set[str] = set()
        self._doubled: dict[str, None] = {}
        self._unknown: list[str] = []
        self._rows_seen = 0

    def match(self, finder: Finder, paths: Sequence[str]) -> dict[int, Image]:
        """The picture of each of the next rows that is the first for it, by the row's place among these."""
        found = [self._find(finder, path, self._rows_seen + row) for row, path in enumerate(paths)]
        self._rows_seen += len(paths)
        places, firsts = self._places([image.id if image else -1 for image in found]), {}
        for row, (image, place) in enumerate(zip(found, places.tolist())):
            if image is None or place < 0:
                self._unknown.append(paths[row] if len(self._unknown) < NAMED else "")
            elif not self.has_row[place]:
                self.has_row[place], self._first_paths[place], firsts[row] = True, hash(image.path), image
            elif self._first_paths[place] == hash(image.path) or image.path in self._copies:
                self._doubled[image.path] = None
            else:
                self._copies.add(image.path)
        return firsts

    def _find(self, finder: Finder, path: str, row: int) -> Image | None:
        found = [image for image in finder.find(Entry("", path, "")) if not image.problem]
        if len(found) > 1:
            raise AlkitError(f"{self.file}, row {row}: '{path}' could be {listing([i.path for i in found[:9]])}.")
        return found[0] if found else None

    def _places(self, ids: Sequence[int]) -> NDArray[np.intp]:
        if not len(self.ids):
            return np.full(len(ids), -1)
        places = np.searchsorted(self.ids, ids).clip(max=len(self.ids) - 1)
        return np.where(self.ids[places] == ids, places, -1)

    def finish(self, root: object) -> None:
        """Refuse a file with two rows for a path, and warn of rows for no picture."""
        if self._doubled:
            raise AlkitError(f"{self.file} has more than one row for {listing(list(self._doubled), NAMED)}.")
        if self._unknown:
            count, named = len(self._unknown), listing(self._unknown, NAMED - 1)
            console.warn(f"{count:,} row(s) of {self.file} are for no usable image in {root}: {named}")

    def refuse_if_stale(self, db: Database) -> None:
        """Refuse a file that was written while its paths meant other pictures."""
        saved = self.file.stat().st_mtime
        now = (db.image_at(former.image.path) for former in db.former_paths() if former.earliest > saved)
        changed = [image for image in now if image and not image.problem]
        places = self._places([image.id for image in changed])
        if stale := sorted({image.path for image, place in zip(changed, places) if place >= 0 and self.has_row[place]}):
            named = listing(stale, NAMED)
            raise AlkitError(f"{self.file} is older than the pictures that are now at {named}. Write it again.")

    def warn_of_other_length(self, length: int, stored: int) -> None:
        if stored not in (0, length):
            console.warn(f"The rows of {self.file} have {length} numbers, so it must replace all those of {stored}.")

    def refuse_missing(self, paths: Sequence[str], count: int) -> None:
        """Refuse the file if it leaves pictures without features, given some of their paths and their number.

        Also refuse it if it has none for any picture, as with the paths of another folder.
        """
        if count:
            named = listing([*paths[:NAMED], *[""] * (count - NAMED)], NAMED)
            raise AlkitError(f"{self.file} has no row for {count:,} image(s): {named}.")
        if not self.has_row.any():
            raise AlkitError(f"{self.file} has no row for any image.")
