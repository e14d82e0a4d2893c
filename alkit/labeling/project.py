"""A labeling project: a folder of images, the answers so far, and the batch that waits for more."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit.config import trust
from alkit.config.stored import trainer_key
from alkit.data.folders import list_images, survey
from alkit.errors import AlkitError, at_least
from alkit.io import console
from alkit.io.files import digest, existing, sole_writer
from alkit.io.tables import write_csv
from alkit.labeling import copies, location, migration, model_record, pictures, recovery, scanning
from alkit.labeling.class_names import with_classes
from alkit.labeling.database import Database, Image, Pick, ReadOnly, connect, recovery_advice
from alkit.labeling.formats.entry import Entry
from alkit.labeling.importing import Import, ImportOptions, Taught, all_known
from alkit.labeling.old_files import Paths
from alkit.labeling.outputs import check_project_output
from alkit.labeling.starting import has_backup, named, start
from alkit.labeling.status import counts_of
from alkit.moved import keep_old_names

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning


class Project:
    """A labeling project. Each method is a transaction of its own, so any number of processes can use one."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.database = self.path / "project.db"
        if not self.database.is_file():
            if has_backup(self.path):
                raise AlkitError(f"{self.database} is gone. {recovery_advice(self.path)}")
            raise AlkitError(f"{self.path} is not a project. Start one with: alkit init {self.path} --images DIR")
        location.follow_images(self.database)

    @classmethod
    def create(
        cls,
        path: str | Path,
        images: str | Path,
        classes: Sequence[str] = (),
        labels: str | Path | None = None,
        options: Sequence[str] = (),
        *,
        path_column: str | None = None,
        label_column: str | None = None,
    ) -> "Project":
        """Start a project. `options` are flags of `alkit fit` for the strategy and the model."""
        if not (classes or labels):
            raise AlkitError("Name the classes with --classes a,b,c, or give first labels with --labels.")
        reading = ImportOptions(new_classes=not classes, path_column=path_column, label_column=label_column)
        start(Path(path).expanduser(), images, named(classes), labels, options, reading)
        return cls(path)

    @classmethod
    def recover(cls, path: str | Path, images: str | Path | None = None, options: Sequence[str] = ()) -> "Project":
        """Rebuild a damaged or deleted database from backup.db, or else from labels.csv and the image folder."""
        folder = existing(path, "The project")
        table, reading = folder / copies.LABELS, ImportOptions(new_classes=True, skip_unknown_paths=True)
        with sole_writer(folder, "Stop it first."):
            backup = recovery.restore_backup(folder / "project.db")
        if not backup:
            if not (images and table.is_file()):
                raise AlkitError(f"{folder} has no backup. With its labels.csv and --images DIR, it can be rebuilt.")
            start(folder, images, [], table, options, reading)
            return cls(folder)
        project = cls(folder)
        project.update(images, options=options)
        if backup.name == migration.BACKUP and table.is_file():  # It knows nothing since the migration.
            Import(project.database, table, reading).apply()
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
        return location.locate(self.path, root or self.root, path)

    def update(
        self, images: str | Path | None = None, classes: Sequence[str] = (), options: Sequence[str] = ()
    ) -> None:
        """Point to a moved image folder, add classes, or change options."""
        changes: dict[str, Any] = {}
        if options:
            from alkit.labeling.config import checked_config

            changes["config"] = checked_config(options, self.setting("config"), "update", self.path)
        root = self._checked_root(images) if images else None
        with self.write() as db:
            db.set(**changes, classes=with_classes(db.get("classes"), named(classes)))
            if root:
                location.set_root(db, self.path, root)
        self.scan()
        self.write_labels()

    def _checked_root(self, images: str | Path) -> Path:
        root = existing(images, "The image folder").resolve()
        with self.read() as db:
            known, paths = db.files(), list_images(root)
        if known and known.keys().isdisjoint(paths):
            contents = {info.digest for info in known.values() if info.digest}
            if contents.isdisjoint(info.digest for info in survey(root, paths, known).values()):
                raise AlkitError(f"{root} holds none of the project's images.")
        return root

    def scan(self) -> None:
        """Notice files that were added, changed, renamed or removed. Each picture keeps its label."""
        changed = scanning.scan(self.database)
        with self.read() as db:
            lagging = copies.copies_lag(db)
        if changed or lagging:
            with suppress(ReadOnly):
                self.write_labels()

    def refresh(self) -> None:
        """As `scan`, for work that needs no image: if the folder cannot be reached, it says so and goes on."""
        try:
            self.scan()
        except scanning.NoImages as error:
            console.warn(str(error))

    def keep_labels(self) -> int:
        """Give each edited file the label of the picture that it replaced. Returns how many got one."""
        self.scan()
        with self.write() as db:
            labels = pictures.replaced_labels(db.connection)
            db.answer(labels, "kept after an edit")
        self.write_labels()
        return len(labels)

    def teach(
        self,
        file: str | Path,
        new_classes: bool = False,
        *,
        force: bool = False,
        paths: Paths = None,
        path_column: str | None = None,
        label_column: str | None = None,
        author: str | None = None,
    ) -> Taught:
        """Import a CSV file, a labeling tool's export or class folders: all of it, or nothing.

        Args:
            file: The answers.
            new_classes: Add unknown labels as classes.
            force: Also take answers that were corrected after the file gave them.
            paths: Where a path has become another picture: whether the file means the "old" or the "new" one.
            path_column: The heading of the paths, if it is not a usual one.
            label_column: The heading of the labels, or a tool's control.
            author: Who answered. Default: $ALKIT_AUTHOR, or the login name.
        """
        self.refresh()
        options = ImportOptions(new_classes, force, paths, path_column, label_column, author)
        taught = Import(self.database, Path(file).expanduser(), options).apply()
        self.write_labels()
        return taught

    def knows(self, entries: Sequence[Entry]) -> bool:
        """Whether each of these answers has been recorded, now or before a correction."""
        with self.read() as db:
            return all_known(db, entries)

    def check_output(self, path: Path, overwrite: bool = False) -> None:
        """Refuse a path for an output if anything would be lost by writing to it."""
        check_project_output(self.database, path, overwrite)

    def labels(self) -> list[Image]:
        """Every labeled file, copies and removed ones included."""
        with self.read() as db:
            return copies.labeled_files(db)

    def write_labels(self, path: Path | None = None) -> None:
        """Write every label to a CSV file. By default, bring the project's labels.csv and backup.db up to date."""
        if path is None or path.resolve() == (self.path / copies.LABELS).resolve():
            copies.write_copies(self.database)
        else:
            write_csv(path, ["path", "label"], ((image.path, image.label) for image in self.labels()))

    def pending(self) -> list[Pick]:
        """The unanswered images of the last batch."""
        with self.read() as db:
            return [pick for pick in db.picks() if not pick.label]

    def query(self, budget: int, new: bool = False) -> list[Pick]:
        """What is still pending; or else, or with `new`, a new batch. Empty when nothing is left to label."""
        at_least(1, budget=budget)
        with self._training():
            if not new and (pending := self.pending()):
                self._hand_out_again(pending)
                return pending
            picks = self._learning().next_batch(budget)
        self.write_labels()
        return picks

    def _hand_out_again(self, pending: list[Pick]) -> None:
        with self.write() as db:
            db.hand_out(pending)
            batch, later = db.last_batch(), db.answers_past_batch()
            other_options = batch and batch.context != digest(db.get("classes"), db.get("config"))
        if later or other_options:
            cause = f"{later:,} other answer(s)" if later else "a change of the classes or options"
            console.warn(f"This batch and its suggestions are older than {cause}. `alkit query --new` chooses afresh.")

    def model_file(self) -> Path:
        """The model's file, trained again first if the pictures, labels, options or backbone have changed."""
        self.refresh()
        path = self.path / "model.pt"
        with self.read() as db:
            current = model_record.is_current(db, path)
        if not current:
            with self._training():
                self._learning().train()
        return path

    def fingerprint(self) -> str:
        """Changes whenever training again would give another model."""
        with self.read() as db:
            return digest(db.fingerprint(db.images()), model_record.sources(db.get("config"), self.path))

    def trust(self) -> None:
        """Allow this project's Trainer options, which may name classes to build and places to write to."""
        trust.allow(trainer_key(self.setting("config")["trainer"], self.path))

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


keep_old_names(__name__)
