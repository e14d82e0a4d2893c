"""Taking a file of answers, or class folders, into a project: all of it, or nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from alkit.data.folders import FileInfo
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.io.files import atomic, existing
from alkit.labeling import answers
from alkit.labeling.class_names import ClassNames, with_classes
from alkit.labeling.database import OUTLIER, SKIP, Database, Image, connect
from alkit.labeling.formats.entry import Entry, Hints
from alkit.labeling.formats.folders import read_class_folders
from alkit.labeling.formats.reading import entries_of, storage_files
from alkit.labeling.location import EXAMPLES, locate
from alkit.labeling.old_files import Moves, Paths, corrected_since


@dataclass
class Taught:
    """How many answers of a file changed what, and the images that it gave several labels."""

    added: int
    corrected: int
    skipped: int
    unchanged: int
    disagreements: list[str]
    outdated: list[str] = field(default_factory=list)
    """The images for which it repeated an answer that has been corrected since. They stay as they are."""


@dataclass(frozen=True)
class ImportOptions:
    new_classes: bool = False
    force: bool = False
    paths: Paths = None
    path_column: str | None = None
    label_column: str | None = None
    author: str | None = None
    skip_unknown_paths: bool = False


class Import:
    """Reads and matches a source without holding the database's lock; `apply` then stores it at once."""

    def __init__(self, database: Path, source: Path, options: ImportOptions) -> None:
        self.database, self.source, self.options = database, existing(source, "The file of answers"), options
        self.saved = source.stat().st_mtime if source.is_file() else math.inf
        self.examples: dict[str, tuple[Path, FileInfo]] = {}
        self.kind = "answer"
        with connect(database) as db:
            self.images, classes, self.root = db.images(), db.get("classes"), Path(db.get("root"))
            self.names = ClassNames(classes, options.new_classes, db.get("former_classes"))
            self.moves = Moves(db, self.saved, options.paths)
        if source.is_dir() and not storage_files(source):
            entries, moves = self._by_content(classes), None
        else:
            entries, moves = entries_of(source, Hints(classes, options.path_column, options.label_column)), self.moves
            entries = map(self._note_kind, entries)
        self.unmatched: list[str] | None = [] if options.skip_unknown_paths else None
        self.labels, self.disagreements = answers.match(
            entries, self.images, self.names, self.root, moves, self.unmatched
        )

    def _note_kind(self, entry: Entry) -> Entry:
        self.kind = "tool" if entry.vote else self.kind
        return entry

    def _by_content(self, classes: list[str]) -> Iterable[Entry]:
        """Those images of class folders that the image folder lacks will be copied into the project."""
        path_of = {image.digest: image.path for image in reversed(self.images) if not image.problem}
        entries = []
        for path, (label, info) in read_class_folders(self.source, classes).items():
            if info.digest not in path_of:
                path_of[info.digest] = name = f"{EXAMPLES}{info.digest[:12]}-{Path(path).name}"
                self.examples[name] = self.source / path, info._replace(stamp="")
                self.images.append(Image(-len(self.examples), name, info.digest, "", ""))
            entries.append(Entry(path, path_of[info.digest], label, vote=True))
        return entries

    def apply(self) -> Taught:
        needed = {image.path: self.examples[image.path] for image in self.labels if image.id < 0}
        copies = {locate(self.database.parent, self.root, name): source for name, (source, _) in needed.items()}
        new_files = [copy for copy in copies if not copy.exists()]
        try:
            for copy in new_files:
                with atomic(copy) as file:
                    file.write(copies[copy].read_bytes())
            with connect(self.database, write=True) as db:
                db.put_files({name: info for name, (_, info) in needed.items()})
                taught = self._record(db)
                new_files = []  # Should the commit be interrupted, a file too many is harmless.
        finally:
            for copy in new_files:
                copy.unlink(missing_ok=True)
        self._tell(taught)
        return taught

    def _record(self, db: Database) -> Taught:
        classes = with_classes(db.get("classes"), self.names.added)
        if gone := set(self.labels.values()) - {*classes, OUTLIER, SKIP}:
            raise AlkitError(f"The class '{min(gone)}' was changed while the file was read. Teach it again.")
        db.set(classes=classes)
        ids = dict(db.connection.execute("SELECT path, picture FROM files WHERE path LIKE '.examples/%'"))
        changed, outdated = {}, []
        for image, label in self.labels.items():
            image = image._replace(id=ids[image.path]) if image.id < 0 else image
            image = image._replace(label=db.label_of(image.id))
            if image.label == label or (label == SKIP and image.label):
                continue
            if not self.options.force and corrected_since(db, image, label, self.source.name, self.kind, self.saved):
                outdated.append(f"{image.path} stays {image.label}, not {label}")
            else:
                changed[image] = label
        labels, paths = {i.id: label for i, label in changed.items()}, {image.id: image.path for image in changed}
        db.answer(labels, self.source.name, self.options.author, self.kind, paths)
        corrected = sum(image.label not in ("", SKIP) for image in changed)
        skipped = sum(label == SKIP for label in changed.values())
        unchanged = len(self.labels) - len(changed) - len(outdated)
        return Taught(len(changed) - corrected - skipped, corrected, skipped, unchanged, self.disagreements, outdated)

    def _tell(self, taught: Taught) -> None:
        self.names.tell()
        news = {
            "image(s) were left out, because their answers disagree": taught.disagreements,
            "answer(s) have been corrected since, and stay so unless you add --force": taught.outdated,
            "answer(s) went to the picture that was at their path before": sorted(self.moves.followed),
            "answer(s) were left out, because their files are gone": self.unmatched,
        }
        for what, found in news.items():
            if found:
                console.warn(f"{len(found):,} {what}:\n  " + listing(found, 20, "\n  "))


def all_known(db: Database, entries: Iterable[Entry], saved: float = math.inf) -> bool:
    """Whether each of these answers has been recorded, now or before a correction."""
    names = ClassNames(db.get("classes"), former=db.get("former_classes"))
    try:
        labels, disagreements = answers.match(entries, db.images(), names, Path(db.get("root")), Moves(db, saved))
    except AlkitError:
        return False
    past = set(db.connection.execute("SELECT picture, label FROM answers"))
    return not disagreements and all((image.id, label) in past for image, label in labels.items())
