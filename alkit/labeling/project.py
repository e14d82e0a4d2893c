"""A labeling project: a folder of images, the answers so far, and the batch that waits for more."""

import secrets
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
from alkit.labeling import (
    class_edits,
    copies,
    location,
    migration,
    model_record,
    pictures,
    recovery,
    scanning,
    search,
    stopping,
)
from alkit.labeling.audit import Audit, audit_picks, model_of
from alkit.labeling.browsing import Filter, listed
from alkit.labeling.class_edits import ClassEditor
from alkit.labeling.class_names import with_classes
from alkit.labeling.database import Database, Image, Pick, ReadOnly, connect, recovery_advice
from alkit.labeling.formats.datasets import Format, Item, write_dataset
from alkit.labeling.formats.entry import Entry
from alkit.labeling.formats.folders import check_new_folder
from alkit.labeling.importing import Import, ImportOptions, Taught, all_known
from alkit.labeling.old_files import Paths
from alkit.labeling.outputs import check_project_output
from alkit.labeling.own_features import import_features, stored_features
from alkit.labeling.predictions import UNSURE, Prediction, predict_folder, vouched_thresholds
from alkit.labeling.search import Hit
from alkit.labeling.starting import has_backup, named, start
from alkit.labeling.status import counts_of
from alkit.moved import keep_old_names

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning
    from alkit.labeling.space import Space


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
        self._space: Space | None = None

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
        features: str | Path | None = None,
    ) -> "Project":
        """Start a project. `options` are flags of `alkit fit`; `features` is an .npz file of your own embeddings."""
        if not (classes or labels):
            raise AlkitError("Name the classes with --classes a,b,c, or give first labels with --labels.")
        reading = ImportOptions(new_classes=not classes, path_column=path_column, label_column=label_column)
        start(Path(path).expanduser(), images, named(classes), labels, options, reading, features)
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
        with project.write() as db:  # Unanswered pictures get new ids, so an open page must not go on.
            db.set(id=secrets.token_hex(8))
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
        self,
        images: str | Path | None = None,
        classes: Sequence[str] = (),
        options: Sequence[str] = (),
        features: str | Path | None = None,
    ) -> None:
        """Point to a moved image folder, add classes, change options, or bring embeddings of your own."""
        changes: dict[str, Any] = {}
        if options or features:
            from alkit.labeling.config import checked_config

            changes["config"] = checked_config(
                options, self.setting("config"), "update", self.path, bool(features or self.setting("features"))
            )
        root = self._checked_root(images) if images else None
        with self.write() as db:
            db.set(**changes, classes=with_classes(db.get("classes"), named(classes)))
            if root:
                location.set_root(db, self.path, root)
        self.scan()
        if features:
            import_features(self.database, Path(features).expanduser())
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

        learning = Learning(self.database, self.locate, self._space)
        self._space = learning.space
        return learning

    def audit(self, budget: int = 200, new: bool = False) -> list[Pick]:
        """What is left of the running audit; or else, or with `new`, a new one. Answer it like a batch."""
        at_least(1, budget=budget)
        self.scan()
        with self.read() as db:
            pending = [pick for pick in audit_picks(db) if not pick.label]
        if new or not pending:
            with self._training():
                self._learning().start_audit(budget)
        with self.write() as db:
            pending = [pick for pick in audit_picks(db) if not pick.label]
            db.connection.executemany(
                "UPDATE audit_items SET path = ? WHERE picture = ? AND audit = (SELECT max(id) FROM audits)",
                [(pick.path, pick.id) for pick in pending],
            )
        self.write_labels()
        return pending

    def predict(
        self,
        images: str | Path | None = None,
        precision: float | None = None,
        recall: float | None = None,
        features: str | Path | None = None,
    ) -> list[Prediction]:
        """Classify a folder, by default the project's own.

        Args:
            images: The folder.
            precision: Decide on a class only where the audit shows that this share of such decisions is right.
            recall: Decide on a class for as many images as the audit shows that it takes to find this share of it.
            features: For a project on your own embeddings: those of images that it does not have.
        """
        folder, thresholds, names = Path(images or self.root).expanduser(), None, None
        if precision is None and recall is None:
            model = self.model_file()
        else:
            self.refresh()
            with self.read() as db:
                audit = Audit.of(db)
            thresholds = vouched_thresholds(audit, precision, recall)
            assert audit is not None
            model, names = model_of(self.path, audit.design["number"]), [name or UNSURE for name in audit.names]
        with self.read() as db:
            own = Path(features).expanduser() if features else stored_features(db, self.path)
        return predict_folder(model, folder, own, thresholds, names)

    def export_dataset(
        self, folder: str | Path, format: Format = "imagefolder", val: float = 0.2, seed: int = 0
    ) -> None:
        """Copy the labeled images into a new folder for another tool. Copies stay on one side of the split."""
        self.refresh()
        root, folder = self.root, Path(folder).expanduser()
        check_new_folder(folder, root)
        items = [
            Item(i.path, i.label, Path() if i.problem else self.locate(i.path, root), i.digest) for i in self.labels()
        ]
        write_dataset(folder, items, format, val, seed)

    @contextmanager
    def edit_classes(self, author: str | None = None) -> Iterator[ClassEditor]:
        """For one edit: `with project.edit_classes() as classes: classes.rename("cat", "tabby")`."""
        with self.write() as db:
            yield ClassEditor(db, author)
        self.write_labels()

    def undo(self, action: int | None = None, author: str | None = None) -> str:
        """Take back an action, by default the last that stands: a file, a click or a class edit. Returns its name."""
        with self.write() as db:
            if (action := action or class_edits.last_undoable(db)) is None:
                raise AlkitError("There is nothing to undo.")
            before = db.last_action()
            class_edits.undo(db, action, author)
            if db.last_action() == before:  # All its answers have been replaced since, so it only counts as undone.
                db.begin_action("undo", author, "undo", {"undoes": action})
            [source] = db.connection.execute("SELECT source FROM actions WHERE id = ?", [action]).fetchone()
        self.write_labels()
        return source

    def browse(self, wanted: Filter) -> list[Image]:
        """The pictures that pass a filter, as the page's Browse screen lists them."""
        self.scan()
        return listed(self.database, wanted, self._learning)

    def search(
        self,
        text: str | None = None,
        like: Sequence[str | Path] | str | Path = (),
        class_name: str | None = None,
        top: int = 50,
        include_labeled: bool = False,
    ) -> list[Hit]:
        """The pictures that fit best, in order. Give one of the first three arguments.

        Args:
            text: What they should show.
            like: Examples: paths in the image folder, or any files.
            class_name: More of this class.
            top: How many to return.
            include_labeled: Also list pictures that have been answered.
        """
        like = [like] if isinstance(like, str | Path) else like
        if (text is not None) + bool(like) + (class_name is not None) != 1:
            raise AlkitError("Search by exactly one of a text, examples, or a class.")
        at_least(1, top=top)
        self.scan()
        return search.hits(self._learning(), text, like, class_name, top, include_labeled)

    def status(self, assess: bool = True, stable_from: float = stopping.THRESHOLD) -> dict[str, Any]:
        """Counts, the audit's figures and advice on stopping.

        Args:
            assess: Once a model has been trained, also cross-validate, to find the labels that look wrong.
            stable_from: The agreement κ between successive models from which more labels are unlikely to help.
        """
        self.scan()
        with self.read() as db:
            status = counts_of(db, stable_from)
        if assess and self.setting("trained_on"):
            saved = self.setting("assessment") or {}
            status |= saved["result"] if saved.get("of") == self.fingerprint() else self._learning().assess()
        return status


keep_old_names(__name__)
