"""Making a project's folder. A start that fails leaves no half project, and none overwrites anything."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from alkit.data.folders import list_images, survey
from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import existing, set_aside, sole_writer
from alkit.io.outputs import is_model_file
from alkit.labeling import copies, migration
from alkit.labeling.class_names import fold, with_classes
from alkit.labeling.database import SKIP, connect, recovery_advice
from alkit.labeling.importing import Import, ImportOptions
from alkit.labeling.location import EXAMPLES, set_root
from alkit.labeling.own_features import import_features
from alkit.labeling.scanning import scan


def named(classes: Sequence[str]) -> list[str]:
    if any(fold(name) == SKIP for name in classes):
        raise AlkitError("'skip' is an answer, so it cannot be a class.")
    return with_classes([], classes)


def has_backup(path: Path) -> bool:
    return any((path / name).exists() for name in (copies.BACKUP, migration.BACKUP))


def start(
    path: Path,
    images: str | Path,
    classes: list[str],
    labels: str | Path | None,
    options: Sequence[str],
    reading: ImportOptions,
    features: str | Path | None = None,
) -> None:
    from alkit.labeling.config import checked_config

    root = existing(images, "The image folder").resolve()
    _refuse_taken(path)
    config = checked_config(options, None, "init", path, bool(features))
    with sole_writer(path, "Wait for it to finish."):
        _refuse_taken(path)
        draft, had_examples = path / ".project.db.partial", (path / EXAMPLES).exists()
        try:
            with connect(draft, write=True, create=True) as db:
                db.set(id=secrets.token_hex(8), classes=classes, config=config)
                set_root(db, path, root)
            scan(draft)
            if labels:
                _first_labels(draft, Path(labels).expanduser(), reading)
            if features:
                import_features(draft, Path(features).expanduser())
            if (table := path / copies.LABELS).exists():
                console.say(
                    f"The project writes its own labels.csv, so yours is now {set_aside(table, 'before-init')}."
                )
            draft.rename(path / "project.db")
        except BaseException:
            draft.unlink(missing_ok=True)
            if not had_examples:
                shutil.rmtree(path / EXAMPLES, ignore_errors=True)
            raise
    copies.write_copies(path / "project.db")


def _refuse_taken(path: Path) -> None:
    if (path / "project.db").exists():
        with connect(path / "project.db"):  # If it is damaged, this says how to recover it.
            raise AlkitError(f"{path} is already a project. Change it with `alkit update`.")
    if has_backup(path):
        raise AlkitError(f"{path} holds a project that has lost its database. {recovery_advice(path)}")
    if (path / "run.json").exists():
        raise AlkitError(f"{path} is a run folder. Choose another for the project.")
    if (model := path / "model.pt").exists() and not (is_model_file(model) and (path / copies.LABELS).exists()):
        raise AlkitError(f"{model} exists, and the project would write its own model there. Choose another folder.")


def _first_labels(database: Path, source: Path, reading: ImportOptions) -> None:
    project, others = database.parent, source.parent / EXAMPLES
    if source.name == copies.LABELS and others.is_dir():  # Another project's labels, or this one's before damage.
        if others.resolve() != (project / EXAMPLES).resolve():
            shutil.copytree(others, project / EXAMPLES, symlinks=True, dirs_exist_ok=True)
        with connect(database, write=True) as db:
            db.put_files(survey(project, [EXAMPLES + path for path in list_images(others)], {}))
    Import(database, source, reading).apply()
    with connect(database) as db:
        if not db.get("classes"):
            raise AlkitError(f"{source} names no class. Name them with --classes a,b,c.")
