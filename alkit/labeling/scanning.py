"""Keeping a project's list of files in step with its folder."""

from pathlib import Path

from alkit.data.folders import FileInfo, list_images, survey, warn_of_bad_files
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.labeling.database import ReadOnly, connect, snapshot
from alkit.labeling.location import EXAMPLES, locate
from alkit.labeling.pictures import MISSING, Changes


class NoImages(AlkitError):
    """The image folder is gone or empty, as when its disk is not mounted."""


def scan(database: Path) -> bool:
    """Notice files that were added, changed or removed. Returns whether there were any."""
    project = database.parent
    with snapshot(database) as db:
        root, known = Path(db.get("root")), db.files()
        rows = db.connection.execute(
            "SELECT path FROM files JOIN pictures p ON p.id = picture WHERE path BETWEEN ? AND ? AND answer",
            [EXAMPLES, f"{EXAMPLES[:-1]}0"],
        )
        examples = [path for [path] in rows]  # Any other file there is left over from an import that failed.
    paths = list_images(root) if root.is_dir() else []
    if not paths:
        raise NoImages(f"There are no images in {root}. If they have moved, run: alkit update {project} --images DIR")
    files = survey(root, paths, known)
    if examples := [path for path in examples if _is_there(project, root, path)]:
        files |= survey(project, examples, known)
    changed = {path: info for path, info in files.items() if known.get(path) is not info and known.get(path) != info}
    warn_of_bad_files({p: info for p, info in changed.items() if p not in known or known[p][2:4] != info[2:4]})
    gone = {p: FileInfo("", "", MISSING) for p in sorted(known.keys() - files.keys()) if known[p].problem != MISSING}
    if not (changed or gone):
        return False
    differs = bool(gone) or any(p not in known or known[p].digest != info.digest for p, info in changed.items())
    try:
        with connect(database, write=True) as db:
            changes = db.put_files(changed | gone)
    except ReadOnly:
        if differs:
            console.warn(f"Files have changed, but {database} is read-only. It still lists them as they were.")
        return False
    _tell(changes, project)
    return differs


def _is_there(project: Path, root: Path, path: str) -> bool:
    try:
        return locate(project, root, path).exists()
    except AlkitError:
        return False


def _tell(changes: Changes, project: Path) -> None:
    news = {
        "have moved or were renamed, and keep their labels": changes.moved,
        "were saved again with the same pixels, and keep their labels": changes.saved_again,
        "are gone. Their labels are kept, but not trained on": changes.gone,
        "were replaced by other pictures, which do not inherit their labels. If those are the same pictures, only "
        f"edited, run `alkit update {project} --keep-labels`": changes.replaced,
    }
    for what, paths in news.items():
        if paths:
            console.warn(f"{len(paths):,} labeled file(s) {what}: {listing(paths, 4)}")
