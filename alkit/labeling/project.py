"""A labeling project: a folder of images, the answers so far, and the batch that waits for more.

This file only connects the parts. An answer's way leads through `answers`, and a query's through `learning`.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit.errors import AlkitError, at_least
from alkit.io import console
from alkit.io.files import digest, existing, sole_writer
from alkit.io.tables import write_csv
from alkit.labeling import starting
from alkit.labeling.answers import edited_files
from alkit.labeling.answers.importing import ImportOptions, Taught, all_known, import_answers
from alkit.labeling.answers.labels_file import LABELS, backups_lag, hand_out, label_table, labeled_files, write_backups
from alkit.labeling.answers.old_files import Which
from alkit.labeling.answers.outputs import check_project_output
from alkit.labeling.answers.undo import reverse, reverse_last
from alkit.labeling.audit.figures import Audit
from alkit.labeling.audit.folders import folder_to_audit
from alkit.labeling.classes.edits import ClassEditor
from alkit.labeling.classes.state import Others
from alkit.labeling.database import Database, Image, Pick, connect
from alkit.labeling.database.connection import has_backup, recovery_advice
from alkit.labeling.explore import search
from alkit.labeling.explore.browsing import Filter, listed
from alkit.labeling.explore.search import Hit
from alkit.labeling.formats.datasets import Format, write_dataset
from alkit.labeling.formats.entry import Entry
from alkit.labeling.formats.folders import check_new_folder
from alkit.labeling.formats.items import Item, labeled_items
from alkit.labeling.learning import chosen_model, model_record, new_groups, stopping
from alkit.labeling.learning.own_features import import_features
from alkit.labeling.learning.predicting import InProject, Request, predict_in_project
from alkit.labeling.learning.predictions import Prediction
from alkit.labeling.learning.presence import present
from alkit.labeling.learning.sampling import refuse_without_labels
from alkit.labeling.media import location, scanning
from alkit.labeling.media.groups import set_grouping
from alkit.labeling.media.source import Folder
from alkit.labeling.status import counts_of
from alkit.moved import keep_old_names
from alkit.sources.frame_names import frame_step
from alkit.sources.opening import is_url

if TYPE_CHECKING:
    from alkit.labeling.learning.feature_store import FeatureStore
    from alkit.labeling.learning.training import Training
    from alkit.training.crew import Crew


class Project:
    """A labeling project. Each method is a transaction of its own, so any number of processes can use one.

    Args:
        path: The project's folder.
        scan_once: Look at the image folder only once, as a command does, and not in every method that needs it.
    """

    def __init__(self, path: str | Path, *, scan_once: bool = False) -> None:
        self.path = Path(path).expanduser()
        self.database = self.path / "project.db"
        if not self.database.is_file():
            if has_backup(self.path):
                raise AlkitError(f"{self.database} is gone. {recovery_advice(self.path)}")
            raise AlkitError(f"{self.path} is not a project. Start one with: alkit init {self.path} --images DIR")
        location.follow_images(self.database)
        self._scan_once, self._scanned = scan_once, False
        self._store: FeatureStore | None = None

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
        encoding: str | None = None,
        tags: bool = False,
        groups: str | Path | None = None,
        bursts: bool = True,
        frames_every: float | None = None,
        label_names: Sequence[str] = (),
    ) -> "Project":
        """Start a project. `options` are flags of `alkit fit`; `features` is a file of your own embeddings.

        With `tags`, a picture takes any number of the classes, and otherwise one. `groups` and `bursts` are as in
        `set_groups`. `frames_every` is the time between a video's frames, by default a second.
        """
        if not (classes or labels):
            raise AlkitError("Name the classes with --classes a,b,c, or give first labels with --labels.")
        reading = ImportOptions(
            not classes, path_column=path_column, label_column=label_column, encoding=encoding, label_names=label_names
        )
        folder = Path(path).expanduser()
        starting.start(folder, images, classes, labels, options, reading, features, tags, groups, bursts, frames_every)
        return cls(path)

    @classmethod
    def recover(cls, path: str | Path, images: str | Path | None = None, options: Sequence[str] = ()) -> "Project":
        """Rebuild a damaged or deleted database from backup.db, or else from labels.csv and the image folder."""
        if starting.recover(existing(path, "The project"), images, options):
            cls(path).update(options=options)
        return cls(path)

    def read(self) -> AbstractContextManager[Database]:
        """A transaction that only reads."""
        return connect(self.database)

    def write(self) -> AbstractContextManager[Database]:
        """A transaction that holds the database's write lock."""
        return connect(self.database, write=True)

    @contextmanager
    def change(self) -> Iterator[Database]:
        """As `write`, and afterwards labels.csv and backup.db are brought up to date."""
        with self.write() as db:
            yield db
        write_backups(self.database)

    def setting(self, name: str) -> Any:
        """A stored setting, or None."""
        with self.read() as db:
            return db.setting(name)

    @property
    def classes(self) -> list[str]:
        """The inlier classes, in the order of the model's columns."""
        return self.setting("classes")

    @property
    def root(self) -> Any:
        """The image folder as a Path, or a bucket's URL as a str."""
        root = self.setting("root")
        return root if is_url(root) else Path(root)

    def locate(self, path: str, root: Path | None = None) -> Path:
        """The file of an image's path. For a picture in a bucket or a container, that is a copy in the cache."""
        return Folder(self.path, root or self.root).locate(path)

    def update(
        self,
        images: str | Path | None = None,
        classes: Sequence[str] = (),
        options: Sequence[str] = (),
        features: str | Path | None = None,
        *,
        tags: bool = False,
        others: Others = "open",
        frames_every: float | None = None,
    ) -> None:
        """Scan the files. Also point to a moved image folder, add classes, change options, or bring own embeddings.

        `tags` turns the classes into tags, and `others` says what an answer of one class means for the other tags.
        `frames_every` is the time between a video's frames. Those that have been answered stay.
        """
        with self.read() as db:
            config, had_features, is_tagged = db.settings.config, bool(db.settings.features), tags or db.task().tags
        if options or tags or (features and not had_features):  # The check imports torch, which takes seconds.
            from alkit.labeling.config import checked_config

            config = checked_config(options, config, "update", self.path, had_features or bool(features), is_tagged)
        root = location.checked_root(self.database, images) if images else None
        with self.write() as db:
            db.settings.config = config
            if frames_every is not None:
                db.settings.frames_every = float(frame_step(frames_every))
            ClassEditor(db).add_missing(classes)
            if tags:
                ClassEditor(db).make_tags(others)
            if root:
                location.set_root(db, self.path, root)
        scanning.scan(self.database)
        self._scanned = True
        if features:
            import_features(self.database, Path(features).expanduser())
        write_backups(self.database)

    def set_groups(self, groups: str | Path | None = None, bursts: bool | None = None) -> None:
        """Say which pictures are not independent. What is None stays as it is.

        Args:
            groups: "folder", "time:SECONDS", "regex:PATTERN", a CSV file with the columns path and group, or "none".
            bursts: Whether near-identical frames form bursts.
        """
        self.scan()
        set_grouping(self.database, groups, bursts)
        write_backups(self.database)

    def scan(self) -> None:
        """Notice files that were added, changed, renamed or removed. A large project leaves that to `update`."""
        if self._scan_once and self._scanned:
            return
        changed, self._scanned = scanning.scan_if_small(self.database), True
        with self.read() as db:
            lagging = backups_lag(db)
        if changed or lagging:
            write_backups(self.database)

    def refresh(self) -> None:
        """As `scan`, for work that needs no image: if the folder cannot be reached, it says so and goes on."""
        try:
            self.scan()
        except scanning.NoImages as error:
            console.warn(str(error))

    def keep_labels(self, *, older: bool = False, dry_run: bool = False) -> int:
        """Give each edited file the label of the picture that it replaced, and list them. Returns their number.

        Args:
            older: Also take files that were replaced before the last such change.
            dry_run: Only list them.
        """
        self.scan()
        with self.change() as db:
            return edited_files.keep_labels(db, older, dry_run)

    def teach(
        self,
        file: str | Path,
        new_classes: bool = False,
        *,
        force: bool = False,
        paths: Which = None,
        path_column: str | None = None,
        label_column: str | None = None,
        author: str | None = None,
        names: Which = None,
        encoding: str | None = None,
        label_names: Sequence[str] = (),
    ) -> Taught:
        """Import a table, a labeling tool's export, boxes, class folders or shards' labels: all of it, or nothing.

        Args:
            file: The answers.
            new_classes: Add unknown labels as classes.
            force: Also replace answers that the file's author had not seen.
            paths: Where a path has become another picture: whether the file means the "old" or the "new" one.
            path_column: The heading of the paths, if it is not a usual one.
            label_column: The heading of the labels, a tool's control, or a shard's field.
            author: Who answered. Default: $ALKIT_AUTHOR, or the login name.
            names: Where a name has passed to another class: whether the file means the "old" or the "new" one.
            encoding: That of a text file which is not in UTF-8.
            label_names: Where the labels in shards are numbers: the classes of 0, 1 and so on.
        """
        self.refresh()
        options = ImportOptions(new_classes, force, paths, path_column, label_column, author, names, encoding)
        taught = import_answers(self.database, file, replace(options, label_names=label_names))
        write_backups(self.database)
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
            return labeled_files(db)

    def write_labels(self, path: Path | None = None) -> None:
        """Write every label to a CSV file. By default, bring the project's labels.csv and backup.db up to date."""
        if path is None or path.resolve() == (self.path / LABELS).resolve():
            write_backups(self.database)
        else:
            hand_out(self.database, self.labels())
            with self.read() as db:
                table = label_table(db)
            write_csv(path, *table)

    def pending(self) -> list[Pick]:
        """The unanswered images of the last batch."""
        with self.read() as db:
            return [pick for pick in db.picks() if not pick.label]

    def query(self, budget: int, new: bool = False) -> list[Pick]:
        """What is still pending; or else, or with `new`, a new batch. Empty when nothing is left to label."""
        at_least(1, budget=budget)
        with self.sole_trainer():
            if not new and (pending := present(self.database, self.pending())):
                hand_out(self.database, pending)
                with self.read() as db:
                    model_record.warn_of_old_batch(db)
                return pending
            from alkit.labeling.learning.choosing import propose

            proposal = propose(self.training(), budget)
            with self.change() as db:
                return proposal.start(db)

    def model_file(self, all_labels: bool = False, audit: int | None = None) -> Path:
        """The model's file, trained again first if anything has changed. It says which model that is.

        Args:
            all_labels: Also train on an audit's answers, which the model that it measures never sees.
            audit: Instead, the model that the audit of this number measures.
        """
        self.refresh()
        with self.read() as db:
            path, ready = chosen_model.find(db, self.path, all_labels, audit)
            if not ready:
                refuse_without_labels(db)
        if not ready:
            with self.sole_trainer():
                training = self.training(all_labels=all_labels)
                if path.parent == self.path:
                    training.save()
                else:
                    training.write_model(path := chosen_model.new_all_labels_file(self.path, training.fingerprint))
        with self.read() as db:
            console.say(chosen_model.describe_model(db, path))
        return path

    def fingerprint(self) -> str:
        """A hash that changes whenever training again would give another model."""
        with self.read() as db:
            inputs = model_record.fingerprint(db)
            return digest(inputs, model_record.code_and_weights(db.settings.config, self.path))

    def trust(self) -> None:
        """Allow this project's Trainer options, which may name classes to build and places to write to."""
        from alkit.config import stored, trust

        trust.allow(stored.trainer_key(self.setting("config")["trainer"], self.path))

    @contextmanager
    def sole_trainer(self) -> Iterator[None]:
        """Hold the lock under which the model and the batch may be replaced, and scan the images."""
        with sole_writer(self.path, "Wait until it has finished training."):
            self.scan()
            yield

    def training(self, reserved: Sequence[int] = (), all_labels: bool = False) -> "Training":
        """A training of the project as it is now, with the features that the last one loaded."""
        from alkit.labeling.learning.training import Training  # Only this needs torch.

        training = Training(self.database, self._store, set(reserved), all_labels)
        self._store = training.store
        return training

    def embed(self, devices: int | None = None) -> None:
        """Compute the features that pictures lack, as the next training would. After a kill, it goes on.

        Args:
            devices: Share the work among so many ranks of this machine, each of which runs your script. Under
                torchrun or srun, leave it out and call this on every rank.
        """
        from alkit.labeling.learning.embedding import embed_project
        from alkit.training.crew import lead

        def program(crew: "Crew") -> None:
            self.scan()
            embed_project(self.database, crew)

        lead(program, devices)

    def audit(
        self,
        budget: int = 200,
        new: bool = False,
        images: str | Path | None = None,
        features: str | Path | None = None,
    ) -> list[Pick]:
        """What is left of the running audit; or else, or with `new`, a new one. Answer it like a batch.

        Args:
            budget: The size of a new audit.
            new: Draw one though the last is not finished.
            images: Measure the model on this folder. Pictures from outside the project are copied into it if drawn.
            features: For a project on your own embeddings: those of that folder.
        """
        at_least(1, budget=budget)
        self.scan()
        with self.read() as db:
            folder = folder_to_audit(db, images, features, new)
            if new or not db.audit_number():
                refuse_without_labels(db)
        if new or not self._open_audit():
            from alkit.labeling.audit.drawing import start_audit

            with self.sole_trainer():
                if new or not self._open_audit():  # Another process may have drawn one meanwhile.
                    start_audit(self.training(all_labels=True), budget, folder, _optional(features))
        hand_out(self.database, pending := present(self.database, self._open_audit()))
        return pending

    def _open_audit(self) -> list[Pick]:
        with self.read() as db:
            return [pick for pick in db.audit_picks() if not pick.label]

    def audits(self) -> list[dict[str, Any]]:
        """The figures of every audit, the first first. Each is as `status()["audit"]`."""
        self.refresh()
        with self.read() as db:
            return [audit.summary(db) for audit in Audit.all_of(db)]

    def predict(
        self,
        images: str | Path | None = None,
        precision: float | None = None,
        recall: float | None = None,
        features: str | Path | None = None,
        *,
        threshold: float | None = None,
        probabilities: bool = False,
        folders: str | Path | None = None,
        all_labels: bool = False,
        audit: int | None = None,
        frames_every: float | None = None,
    ) -> list[Prediction]:
        """Classify a folder, by default the project's own.

        Args:
            images: The folder.
            precision: Decide on a class only where an audit shows that this share of such decisions is right.
            recall: Decide on a class for as many images as an audit shows that it takes to find this share of it.
            features: For a project on your own embeddings: those of images that it does not have.
            threshold: Decide on a class from this probability on.
            probabilities: Also give each class's probability.
            folders: A new folder that gets copies of the images, sorted by their label.
            all_labels: As for `model_file`.
            audit: As for `model_file`. Default for a precision or recall: the one that speaks of most of the folder.
            frames_every: The seconds between the frames of a video. Default: the project's.
        """
        wishes = precision, recall, threshold, probabilities, _optional(folders), _optional(features), frames_every
        return list(self.predictions(Request(images or self.root, *wishes), all_labels, audit))

    def predictions(
        self, request: Request, all_labels: bool = False, audit: int | None = None, crew: "Crew | None" = None
    ) -> Iterator[Prediction]:
        """The rows of `predict` one by one, in bounded memory. `crew` shares the work among ranks."""
        self.refresh()
        return predict_in_project(InProject(self.database, self.model_file, all_labels, audit), request, crew)

    def export_dataset(
        self, folder: str | Path, format: Format = "imagefolder", val: float = 0.2, seed: int = 0
    ) -> None:
        """Copy the labeled images into a new folder for another tool. A group stays on one side of the split."""
        self.refresh()
        check_new_folder(folder := Path(folder).expanduser(), self.root)
        with self.read() as db:
            items, task, value_range = labeled_items(db, self.path), db.task(), db.value_range()
        write_dataset(folder, items, task, format, val, seed, value_range)

    def labeled_items(self) -> list[Item]:
        """The labeled files for an export. One that is gone, or no longer holds its picture, gets a path to no file."""
        with self.read() as db:
            return labeled_items(db, self.path)

    @contextmanager
    def edit_classes(self, author: str | None = None) -> Iterator[ClassEditor]:
        """An editor of the classes: `with project.edit_classes() as classes: classes.rename("cat", "tabby")`."""
        with self.change() as db:
            yield ClassEditor(db, author)

    def undo(self, action: int | None = None, author: str | None = None) -> str:
        """Take back an action, by default the last that stands: a file, a click or a class edit. Returns its name."""
        with self.change() as db:
            return (reverse(db, db.action(action), author) if action else reverse_last(db, author)).source

    def redo(self, author: str | None = None) -> str:
        """Bring back the action that was undone last. Returns its name."""
        with self.change() as db:
            return reverse_last(db, author, redo=True).source

    def browse(self, wanted: Filter) -> list[Image]:
        """The pictures that pass a filter, as the page's Browse screen lists them."""
        return list(self.browse_each(wanted))

    def browse_each(self, wanted: Filter) -> Iterator[Image]:
        """As `browse`, one by one, so that millions need no memory."""
        self.scan()
        suspects = [suspect["id"] for suspect in self.assessment().get("suspects", [])] if wanted.suspect else []
        return listed(self.database, wanted, self.training, suspects)

    def search(
        self,
        text: str | None = None,
        like: Sequence[str | Path] | str | Path = (),
        class_name: str | None = None,
        top: int = 50,
        include_labeled: bool = False,
        at: tuple[float, float] | None = None,
    ) -> list[Hit]:
        """The pictures that fit best, in order. Give one of the first three arguments.

        Args:
            text: What they should show.
            like: Examples: paths in the image folder, or any files.
            class_name: More of this class.
            top: How many to return.
            include_labeled: Also list pictures that have been answered.
            at: With `model.regions`, a spot of the one example: x and y, in fractions of the upright picture.
        """
        like = [like] if isinstance(like, str | Path) else like
        if (text is not None) + bool(like) + (class_name is not None) != 1:
            raise AlkitError("Search by exactly one of a text, examples, or a class.")
        if at is not None and (len(like) != 1 or len(at) != 2):
            raise AlkitError("A search from a spot takes one example, and the spot's x and y.")
        at_least(1, top=top)
        self.scan()
        wanted = search.Search(text, like, class_name, top, include_labeled, at)
        found = search.hits(self.database, self.training, wanted)
        hand_out(self.database, [picture for picture, _ in found])
        return [Hit(picture.path, score) for picture, score in found]

    def assessment(self) -> dict[str, Any]:
        """The cross-validated `accuracy` and `new_groups`, and the `suspects`. Empty while there are too few labels."""
        model = self.fingerprint()
        with self.read() as db:
            saved, made_of = db.settings.assessment, new_groups.fingerprint(model, db)
        if saved.get("of") == made_of:
            return saved["result"]
        from alkit.labeling.learning.assessment import assess

        return assess(self.training())

    def status(self, assess: bool = True, stable_from: float = stopping.THRESHOLD) -> dict[str, Any]:
        """Counts, the audit's figures and advice on stopping.

        Args:
            assess: Once there is a model, or groups with labels, also cross-validate; see `assessment`.
            stable_from: The agreement κ between successive models from which more labels are unlikely to help.
        """
        self.scan()
        with self.read() as db:
            status, trained = counts_of(db, stable_from), db.settings.trained_on
        wanted = assess and (trained or (status["groups"] and status["labeled"]))
        return status | (self.assessment() if wanted else {})


def _optional(path: str | Path | None) -> Path | None:
    return Path(path).expanduser() if path else None


keep_old_names(__name__)
