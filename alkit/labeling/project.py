"""A labeling project: a folder of images, the answers so far, and the batch that waits for more."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit.data.folders import list_images
from alkit.errors import AlkitError, at_least
from alkit.io.files import existing, sole_writer
from alkit.io.tables import write_csv
from alkit.labeling import answers, scanning
from alkit.labeling.database import SKIP, Database, Image, Pick, connect
from alkit.labeling.formats.entry import Entry
from alkit.labeling.importing import Taught, import_answers
from alkit.labeling.status import counts_of
from alkit.moved import keep_old_names

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning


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
                    import_answers(project.database, Path(labels).expanduser(), new_classes=not classes)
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
        """A transaction that only reads."""
        return connect(self.database)

    def write(self) -> AbstractContextManager[Database]:
        """A transaction that holds the database's write lock."""
        return connect(self.database, write=True)

    def setting(self, name: str) -> Any:
        """A stored setting, or None."""
        with self.read() as db:
            return db.get(name)

    @property
    def classes(self) -> list[str]:
        """The inlier classes, in the order of the model's columns."""
        return self.setting("classes")

    @property
    def root(self) -> Path:
        """The image folder."""
        return Path(self.setting("root"))

    def locate(self, path: str, root: Path | None = None) -> Path:
        """The file of an image's path."""
        return self.path.absolute() / path if path.startswith(scanning.EXAMPLES) else (root or self.root) / path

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
        scanning.scan(self.database)

    def teach(self, file: str | Path, new_classes: bool = False) -> Taught:
        """Import a CSV file, a labeling tool's export or class folders: all of it, or nothing."""
        taught = import_answers(self.database, Path(file).expanduser(), new_classes)
        self.write_labels()
        return taught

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
        """Write every label to a CSV file, by default the project's labels.csv."""
        write_csv(
            path or self.path / "labels.csv", ["path", "label"], ((image.path, image.label) for image in self.labels())
        )

    def pending(self) -> list[Pick]:
        """The unanswered images of the last batch."""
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
        from alkit.io.tensor_files import load_if_whole

        path = self.path / "model.pt"
        if self.setting("trained_on") != self.fingerprint() or load_if_whole(path) is None:
            with self._training():
                self._learning().train()
        return path

    def fingerprint(self) -> str:
        """Changes whenever training again would give another model."""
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
            status = counts_of(db)
        if assess and self.setting("trained_on"):
            saved = self.setting("assessment") or {}
            status |= saved["result"] if saved.get("of") == self.fingerprint() else self._learning().assess()
        return status


def _named(classes: Sequence[str]) -> list[str]:
    if any(answers.fold(name) == SKIP for name in classes):
        raise AlkitError("'skip' is an answer, so it cannot be a class.")
    return answers.with_classes([], classes)


keep_old_names(__name__)
