"""Where a project's files are. It may have been moved or copied together with its images."""

import os
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import inside
from alkit.labeling.database import Database, ReadOnly, connect

EXAMPLES = ".examples/"
"""Starts the path of a labeled image from outside the image folder, which is kept in the project's."""


def locate(project: Path, root: Path, path: str) -> Path:
    if not path.startswith(EXAMPLES):
        return inside(root, path)
    file = inside(project.absolute(), path)
    if not file.resolve().is_relative_to(project.resolve()):
        raise AlkitError(f"{file} is a link that leads out of the project, so alkit does not use it.")
    return file


def set_root(db: Database, project: Path, root: Path) -> None:
    db.set(root=str(root), homes=[str(project.resolve())])


def follow_images(database: Path) -> None:
    """Take the images that have come along with the project, rather than those that stayed behind."""
    here = database.parent.resolve()
    with connect(database) as db:
        root, homes = Path(db.get("root")).absolute(), db.get("homes") or []
        if homes == [str(here)] and root.is_dir():
            return
        sample = [path for [path] in db.connection.execute("SELECT path FROM files WHERE problem = '' LIMIT 200")]
    places = [Path(os.path.normpath(here / os.path.relpath(root, home))) for home in homes if home != str(here)]
    if places or not root.is_dir():
        tails = [Path(*root.parts[-depth:]) for depth in range(1, min(4, len(root.parts)))]
        places += [base / tail for tail in tails for base in (here.parent, here)]
    paths = [path for path in sample if not path.startswith((EXAMPLES, "/"))]
    found = next((place for place in places if any((place / path).is_file() for path in paths)), root)
    if found == root and (str(here) in homes or not root.is_dir()):
        return
    try:
        with connect(database, write=True) as db:
            if found == root:  # The images may still follow, so where the project came from stays known.
                db.set(root=str(root), homes=[*homes, str(here)][-5:])
            else:
                set_root(db, here, found)
    except ReadOnly:
        return
    if found != root:
        console.warn(f"The project has moved together with its images, and now uses those in {found}.")
