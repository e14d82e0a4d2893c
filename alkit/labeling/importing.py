"""Taking a file of answers, or class folders, into a project: all of it, or nothing."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from alkit.data.folders import list_images, survey, warn_of_bad_files
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.io.files import atomic
from alkit.labeling import answers
from alkit.labeling.database import SKIP, connect
from alkit.labeling.formats.entry import Entry
from alkit.labeling.formats.reading import read_entries
from alkit.labeling.scanning import EXAMPLES, scan


@dataclass
class Taught:
    """How many answers of a file changed what, and the images that it gave several labels."""

    added: int
    corrected: int
    skipped: int
    unchanged: int
    disagreements: list[str]


def import_answers(database: Path, source: Path, new_classes: bool) -> Taught:
    entries = [] if source.is_dir() else read_entries(source)
    with connect(database) as db:
        root = Path(db.get("root"))
    if source.is_dir() or root.is_dir():
        scan(database)
    with (
        _class_folders(database, source) if source.is_dir() else nullcontext(entries) as entries,
        connect(database, write=True) as db,
    ):
        classes = answers.with_classes(db.get("classes"), sorted(e.label for e in entries) if new_classes else [])
        labels, disagreements = answers.match(entries, db.images(), classes, Path(db.get("root")))
        db.set(classes=classes)
        db.answer({image.id: label for image, label in labels.items()}, source.name)
    if disagreements:
        console.warn(
            f"Left out {len(disagreements):,} image(s) whose answers disagree:\n  " + listing(disagreements, 20, "\n  ")
        )
    changed = [(image.label, label) for image, label in labels.items() if image.label != label]
    corrected = sum(old not in ("", SKIP) for old, _ in changed)
    skipped = sum(new == SKIP for _, new in changed)
    return Taught(len(changed) - corrected - skipped, corrected, skipped, len(labels) - len(changed), disagreements)


@contextmanager
def _class_folders(database: Path, folder: Path) -> Iterator[list[Entry]]:
    """Match the images by content. Those that the image folder lacks are copied into the project."""
    files = survey(folder, [path for path in list_images(folder) if "/" in path], {})
    warn_of_bad_files(files)
    with connect(database) as db:
        path_of = {image.digest: image.path for image in reversed(db.images()) if not image.problem}
    entries, copies = [], []
    for path, info in files.items():
        if not info.problem:
            if info.digest not in path_of:
                path_of[info.digest] = f"{EXAMPLES}{info.digest[:12]}-{Path(path).name}"
                copies.append(database.parent / path_of[info.digest])
                with atomic(copies[-1]) as file:
                    file.write((folder / path).read_bytes())
            entries.append(Entry(path, path_of[info.digest], path.partition("/")[0], vote=True))
    if not entries:
        raise AlkitError(f"{folder} holds no class folder with images.")
    scan(database)
    try:
        yield entries
    except AlkitError:
        for copy in copies:
            copy.unlink()
        raise
