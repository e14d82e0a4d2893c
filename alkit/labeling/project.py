"""A labeling project: a folder of images, the answers so far, and the batch that waits for more."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit import console
from alkit.data.folders import FileInfo, list_images, survey, warn_of_bad_files
from alkit.errors import AlkitError, at_least, listing
from alkit.files import atomic, existing, sole_writer
from alkit.labeling import answers
from alkit.labeling.database import OUTLIER, SKIP, Database, Image, Pick, connect
from alkit.labeling.tools import Entry
from alkit.tables import write_csv

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning

EXAMPLES = ".examples/"
"""Starts the path of a labeled image from outside the image folder, which is kept in the project's."""
MISSING = "missing"


@dataclass
class Taught:
    added: int
    corrected: int
    skipped: int
    unchanged: int
    disagreements: list[str]


class Project:
    """Each method is a transaction of its own, so any number of processes can use one project."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.database = self.path / "project.db"
        if not self.database.is_file():
            raise AlkitError(f"{self.path} is not a project. Start one with: alkit init {self.path} --images DIR")

    @classmethod
    def create(
        cls,
        path: str | Path,
        images: str | Path,
        classes: Sequence[str] = (),
        labels: str | Path | None = None,
        options: Sequence[str] = (),
    ) -> "Project":
        """Start a project. `options` are flags of `alkit fit` for the strategy and the model."""
        from alkit.labeling.config import checked_config

        path, root = Path(path).expanduser(), existing(images, "The image folder").resolve()
        final = path / "project.db"
        if not (classes or labels):
            raise AlkitError("Name the classes with --classes a,b,c, or give first labels with --labels.")
        config = checked_config(options, None, "init")
        with sole_writer(path, "Wait for it to finish."):
            if final.exists():
                raise AlkitError(f"{path} is already a project. Change it with `alkit update`.")
            project = cls.__new__(cls)  # Built under another name, so that a failed start leaves no half project.
            project.path, project.database = path, path / ".project.db.partial"
            try:
                with connect(project.database, write=True, create=True) as db:
                    db.set(root=str(root), classes=_named(classes), config=config)
                if labels:
                    project._import(Path(labels).expanduser(), new_classes=not classes)
                else:
                    project.scan()
                if not project.classes:
                    raise AlkitError(f"{labels} names no class. Name them with --classes a,b,c.")
                if (path / "labels.csv").exists():  # The user's own file: the project is about to write one.
                    shutil.copyfile(path / "labels.csv", path / "labels.before-init.csv")
                project.database.rename(final)
            finally:
                project.database.unlink(missing_ok=True)
        project = cls(path)
        project.write_labels()
        return project

    def read(self) -> AbstractContextManager[Database]:
        return connect(self.database)

    def write(self) -> AbstractContextManager[Database]:
        return connect(self.database, write=True)

    def setting(self, name: str) -> Any:
        with self.read() as db:
            return db.get(name)

    @property
    def classes(self) -> list[str]:
        return self.setting("classes")

    @property
    def root(self) -> Path:
        return Path(self.setting("root"))

    def locate(self, path: str, root: Path | None = None) -> Path:
        return self.path.absolute() / path if path.startswith(EXAMPLES) else (root or self.root) / path

    def update(
        self, images: str | Path | None = None, classes: Sequence[str] = (), options: Sequence[str] = ()
    ) -> None:
        """Point to a moved image folder, add classes, or change options."""
        changes: dict[str, Any] = {}
        if options:
            from alkit.labeling.config import checked_config

            changes["config"] = checked_config(options, self.setting("config"), "update")
        if images:
            root = existing(images, "The image folder").resolve()
            with self.read() as db:
                if not db.files().keys() & set(list_images(root)):
                    raise AlkitError(f"{root} holds none of the project's images under the paths that they had.")
            changes["root"] = str(root)
        with self.write() as db:
            db.set(**changes, classes=answers.with_classes(db.get("classes"), _named(classes)))
        self.scan()

    def scan(self) -> None:
        """Notice images that were added, changed or removed. A removed image keeps its label."""
        root = self.root
        paths = list_images(root) if root.is_dir() else []
        if not paths:
            raise AlkitError(
                f"There are no images in {root}. If they have moved, run: alkit update {self.path} --images DIR"
            )
        with self.read() as db:
            known = db.files()
        files = survey(root, paths, known)
        if (self.path / EXAMPLES).is_dir():
            files |= survey(self.path, [EXAMPLES + path for path in list_images(self.path / EXAMPLES)], known)
        changed = {path: info for path, info in files.items() if known.get(path) != info}
        warn_of_bad_files(changed)
        gone = {
            path: FileInfo("", "", MISSING)
            for path, info in known.items()
            if path not in files and info.problem != MISSING
        }
        if gone:
            console.warn(f"{len(gone):,} image(s) are gone; their labels are kept: {listing(list(gone), 4)}")
        if changed or gone:
            with self.write() as db:
                db.put_files(changed | gone)

    def teach(self, file: str | Path, new_classes: bool = False) -> Taught:
        """Import a CSV file, a labeling tool's export or class folders: all of it, or nothing."""
        taught = self._import(Path(file).expanduser(), new_classes)
        self.write_labels()
        return taught

    def _import(self, source: Path, new_classes: bool) -> Taught:
        entries = [] if source.is_dir() else answers.read_entries(source)
        if source.is_dir() or self.root.is_dir():
            self.scan()
        with self._class_folders(source) if source.is_dir() else nullcontext(entries) as entries, self.write() as db:
            classes = answers.with_classes(db.get("classes"), sorted(e.label for e in entries) if new_classes else [])
            labels, disagreements = answers.match(entries, db.images(), classes, Path(db.get("root")))
            db.set(classes=classes)
            db.answer({image.id: label for image, label in labels.items()}, source.name)
        if disagreements:
            console.warn(
                f"Left out {len(disagreements):,} image(s) whose answers disagree:\n  "
                + listing(disagreements, 20, "\n  ")
            )
        changed = [(image.label, label) for image, label in labels.items() if image.label != label]
        corrected = sum(old not in ("", SKIP) for old, _ in changed)
        skipped = sum(new == SKIP for _, new in changed)
        return Taught(len(changed) - corrected - skipped, corrected, skipped, len(labels) - len(changed), disagreements)

    @contextmanager
    def _class_folders(self, folder: Path) -> Iterator[list[Entry]]:
        """Match the images by content. Those that the image folder lacks are copied into the project."""
        files = survey(folder, [path for path in list_images(folder) if "/" in path], {})
        warn_of_bad_files(files)
        with self.read() as db:
            path_of = {image.digest: image.path for image in reversed(db.images()) if not image.problem}
        entries, copies = [], []
        for path, info in files.items():
            if not info.problem:
                if info.digest not in path_of:
                    path_of[info.digest] = f"{EXAMPLES}{info.digest[:12]}-{Path(path).name}"
                    copies.append(self.path / path_of[info.digest])
                    with atomic(copies[-1]) as file:
                        file.write((folder / path).read_bytes())
                entries.append(Entry(path, path_of[info.digest], path.partition("/")[0], vote=True))
        if not entries:
            raise AlkitError(f"{folder} holds no class folder with images.")
        self.scan()
        try:
            yield entries
        except AlkitError:
            for copy in copies:
                copy.unlink()
            raise

    def knows(self, entries: Sequence[Entry]) -> bool:
        """Whether each of these answers has been recorded, now or before a correction."""
        with self.read() as db:
            try:
                labels, disagreements = answers.match(entries, db.images(), db.get("classes"), Path(db.get("root")))
            except AlkitError:
                return False
            past = {(path, label) for path, label, *_ in db.history()}
        return not disagreements and all(
            image.label == label or (image.path, label) in past for image, label in labels.items()
        )

    def labels(self) -> list[Image]:
        """Every labeled image, copies and removed files included."""
        with self.read() as db:
            return [image for image in db.images() if image.label not in ("", SKIP)]

    def write_labels(self, path: Path | None = None) -> None:
        write_csv(
            path or self.path / "labels.csv", ["path", "label"], ((image.path, image.label) for image in self.labels())
        )

    def pending(self) -> list[Pick]:
        with self.read() as db:
            return [pick for pick in db.picks() if not pick.label]

    def query(self, budget: int, new: bool = False) -> list[Pick]:
        """What is still pending; or else, or with `new`, a new batch. Empty when nothing is left to label."""
        at_least(1, budget=budget)
        with self._training():
            if not new and (pending := self.pending()):
                return pending
            picks = self._learning().next_batch(budget)
        self.write_labels()
        return picks

    def model_file(self) -> Path:
        """The model's file, trained again first if the labels or options have changed."""
        from alkit.tensor_files import load_if_whole

        path = self.path / "model.pt"
        if self.setting("trained_on") != self.fingerprint() or load_if_whole(path) is None:
            with self._training():
                self._learning().train()
        return path

    def fingerprint(self) -> str:
        with self.read() as db:
            return db.fingerprint(db.images())

    @contextmanager
    def _training(self) -> Iterator[None]:
        with sole_writer(self.path, "Wait until it has finished training."):
            self.scan()
            yield

    def _learning(self) -> "Learning":
        from alkit.labeling.learning import Learning  # Only training needs torch.

        return Learning(self.database, self.locate)

    def status(self, assess: bool = True) -> dict[str, Any]:
        """Counts and, once a model has been trained, an accuracy estimate and the labels that look wrong."""
        self.scan()
        with self.read() as db:
            images, batch, classes = db.images(), db.last_batch(), db.get("classes")
            batches = [db.picks(number) for number in range(batch.number, 0, -1)[:2]] if batch else [[]]
        usable = [image for image in images if not image.problem]
        counts = Counter({image.digest: image.label for image in images}.values())
        answered = ([pick.label for pick in picks if pick.label not in ("", SKIP)] for picks in batches)
        recent = next(filter(None, answered), [])
        distinct = {image.digest: image.label for image in usable}
        status = {
            "images": len(usable),
            "copies": len(usable) - len(distinct),
            "labeled": counts.total() - counts[""] - counts[SKIP],
            "skipped": counts[SKIP],
            "unlabeled": sum(not label for label in distinct.values()),
            "pending": sum(not pick.label for pick in batches[0]),
            "batches": batch.number if batch else 0,
            "classes": {name: counts[name] for name in [*classes, OUTLIER]},
            "recent_inlier_rate": sum(label != OUTLIER for label in recent) / len(recent) if recent else None,
            "unusable": {image.path: image.problem for image in images if image.problem},
            "accuracy": None,
            "suspects": [],
        }
        if assess and self.setting("trained_on"):
            saved = self.setting("assessment") or {}
            status |= saved["result"] if saved.get("of") == self.fingerprint() else self._learning().assess()
        return status


def _named(classes: Sequence[str]) -> list[str]:
    if any(answers.fold(name) == SKIP for name in classes):
        raise AlkitError("'skip' is an answer, so it cannot be a class.")
    return answers.with_classes([], classes)
