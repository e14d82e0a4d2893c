"""Keeping a project's list of images in step with its folder."""

from pathlib import Path

from alkit.data.folders import FileInfo, list_images, survey, warn_of_bad_files
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.labeling.database import connect

EXAMPLES = ".examples/"
"""Starts the path of a labeled image from outside the image folder, which is kept in the project's."""
MISSING = "missing"


def scan(database: Path) -> None:
    """Notice images that were added, changed or removed. A removed image keeps its label."""
    project = database.parent
    with connect(database) as db:
        root, known = Path(db.get("root")), db.files()
    paths = list_images(root) if root.is_dir() else []
    if not paths:
        raise AlkitError(f"There are no images in {root}. If they have moved, run: alkit update {project} --images DIR")
    files = survey(root, paths, known)
    if (project / EXAMPLES).is_dir():
        files |= survey(project, [EXAMPLES + path for path in list_images(project / EXAMPLES)], known)
    changed = {path: info for path, info in files.items() if known.get(path) != info}
    warn_of_bad_files(changed)
    gone = {
        path: FileInfo("", "", MISSING) for path, info in known.items() if path not in files and info.problem != MISSING
    }
    if gone:
        console.warn(f"{len(gone):,} image(s) are gone; their labels are kept: {listing(list(gone), 4)}")
    if changed or gone:
        with connect(database, write=True) as db:
            db.put_files(changed | gone)
