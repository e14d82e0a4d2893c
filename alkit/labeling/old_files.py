"""A file of answers can be older than the project: pictures have moved since, or its answers were corrected."""

from collections import defaultdict
from typing import Literal

from alkit.labeling.database import Database, Image
from alkit.labeling.formats.entry import Entry
from alkit.labeling.pictures import MISSING

Paths = Literal["old", "new"] | None


class Moves:
    """What each path held before.

    Args:
        db: The project's.
        saved: When the file of answers was last saved.
        paths: The user's word on whether its paths are from before a change or after it.
    """

    def __init__(self, db: Database, saved: float, paths: Paths = None) -> None:
        self._saved, self._paths = saved, paths
        self._before: dict[str, list[tuple[float, Image]]] = defaultdict(list)
        for until, picture, path, digest, label in db.connection.execute(
            "SELECT until, p.id, path, digest, label FROM former JOIN pictures p ON p.id = picture ORDER BY until"
        ):
            self._before[path].append((until, Image(picture, path, digest, MISSING, label)))
        self._handed_out: dict[str, int] = dict(
            db.connection.execute(
                "SELECT path, picture FROM picks WHERE batch = (SELECT max(id) FROM batches) UNION ALL "
                "SELECT path, picture FROM audit_items WHERE audit = (SELECT max(id) FROM audits)"
            )
        )
        self.followed: set[str] = set()
        """The paths that were taken to mean the picture which they held before."""

    def with_left_paths(self, images: list[Image]) -> list[Image]:
        """The images, and under each path that no file has now, the picture that it last held."""
        taken = {image.path for image in images}
        return images + [held[-1][1] for path, held in self._before.items() if path not in taken]

    def meant(self, entry: Entry, image: Image, label: str) -> Image | None:
        """The picture that an answer is about, given the one at its path now. None if that cannot be told."""
        held = self._before.get(image.path)
        if not held or self._paths == "new":
            return image
        then = next((old for until, old in held if until > self._saved), None)
        asked = next((old for _, old in held if old.id == self._handed_out.get(image.path)), None)
        old = then or (asked if entry.handed_out else None) or (held[-1][1] if self._paths == "old" else image)
        if old.id == image.id:
            return image
        # Sure enough: the file is older than the change, and answers our question or repeats what is known.
        if self._paths == "old" or (then and (old == asked or old.label == label)):
            self.followed.add(image.path)
            return old
        return None


def corrected_since(db: Database, image: Image, label: str, source: str, kind: str, saved: float) -> bool:
    """Whether a file repeats an answer that has been corrected, without its author having seen that."""
    rows = db.connection.execute(
        """SELECT a.label, source, kind, moment, a.id = p.answer FROM answers a JOIN actions ON actions.id = a.action
        JOIN pictures p ON p.id = a.picture WHERE picture = ? ORDER BY a.id""",
        [image.id],
    ).fetchall()
    if not image.label or label not in [row[0] for row in rows]:
        return False
    # A tool's export has a new name each time, and holds all of its earlier answers again.
    own = [row for row in rows if row[1] == source or row[2] == kind == "tool"]
    return (bool(own) and own[-1][0] == label) or any(counts and moment > saved for *_, moment, counts in rows)
