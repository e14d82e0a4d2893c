"""The user's own embeddings in a large project, which keeps them as `Vectors`.

`settings.features` then reads "vectors/NAME#FINGERPRINT", and so changes with every row, as a model's record needs.
A project that has grown large names its .npz file until rows are next added. Its vectors are named after that file.
"""

import secrets
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import inside
from alkit.io.locks import waiting_lock
from alkit.labeling.database import Database, connect
from alkit.labeling.database.records import EXAMPLES
from alkit.labeling.database.tables import starting_with
from alkit.labeling.formats.embeddings import BLOCK, UNREADABLE, StoredArray, embedding_blocks
from alkit.labeling.learning.own_matching import NAMED, Matcher
from alkit.labeling.media.finder import finder_of
from alkit.labeling.vectors import rows
from alkit.labeling.vectors.rows import NOBODY, Rows
from alkit.labeling.vectors.store import FOLDER, OWN, Vectors


def is_mapped(setting: str) -> bool:
    """Whether a value of `settings.features` names vectors, and not an .npz file."""
    return setting.startswith(f"{FOLDER}/")


def vectors_name(setting: str) -> str:
    return setting.removeprefix(f"{FOLDER}/").partition("#")[0] if is_mapped(setting) else OWN + Path(setting).stem


def warn_of_loss(project: Path, path: Path) -> None:
    console.warn_once(f"{path} is gone or damaged. Give it again: alkit update {project} --features FILE")


def own_vectors(database: Path) -> Vectors | None:
    """A large project's own embeddings. None if it has a backbone."""
    if not (vectors := _named_vectors(database)) or vectors.folder.is_dir():
        return vectors
    with _drafting(database) as draft:
        return _converted(database, draft)


def import_vectors(database: Path, file: Path) -> None:
    """Take a file's rows, or none if it has a fault. Those that the project has already are not written again."""
    with _drafting(database) as draft:
        old = _converted(database, draft)
        _draft_changes(database, file, old, draft)
        new = Rows(draft)
        kept = _kept(Rows(old.folder), new) if old else np.empty(0, np.intp)
        # The smaller part joins the larger, so that neither a few new rows nor a new model's rows copy much.
        if old and len(new) <= len(kept):
            vectors = old
            _copy(new, np.arange(len(new)), old.folder)
        else:
            vectors = Vectors(database, OWN + secrets.token_hex(8))
            if old:
                _copy(Rows(old.folder), kept, draft)
            draft.rename(vectors.folder)
        _make_current(vectors)
    vectors.update_index()


def add_vectors(database: Path, digests: Sequence[str], features: NDArray[np.float32]) -> None:
    """Store the rows of some pictures, which may be yet to join the project."""
    with _drafting(database) as draft:
        vectors = _converted(database, draft)
        assert vectors
        rows.append(vectors.folder, _ids_of(database, digests), digests, features)
        _make_current(vectors)


def _named_vectors(database: Path) -> Vectors | None:
    with connect(database) as db:
        return Vectors(database, vectors_name(setting)) if (setting := db.settings.features) else None


@contextmanager
def _drafting(database: Path) -> Iterator[Path]:
    """Hold the lock of the own embeddings. Yields a place for rows that may come to nothing."""
    draft = database.parent / FOLDER / ".draft"
    draft.parent.mkdir(exist_ok=True)
    with waiting_lock(draft.with_name(".lock"), "storing your features"):
        shutil.rmtree(draft, ignore_errors=True)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _converted(database: Path, draft: Path) -> Vectors | None:
    """The project's own vectors, made first from its .npz file if need be."""
    if not (vectors := _named_vectors(database)) or vectors.folder.is_dir():
        return vectors
    with connect(database) as db:
        file = inside(database.parent, db.settings.features.partition("#")[0])
    try:
        _draft_stored_file(database, file, draft)
    except AlkitError:
        raise
    except (FileNotFoundError, KeyError, *UNREADABLE):
        warn_of_loss(database.parent, file)
        shutil.rmtree(draft, ignore_errors=True)
    else:
        draft.rename(vectors.folder)
    return vectors


def _draft_stored_file(database: Path, file: Path, draft: Path) -> None:
    with zipfile.ZipFile(file) as archive:
        digests = np.char.decode(np.concatenate(list(StoredArray(archive, "digests").blocks(()))))
        features, ids = StoredArray(archive, "features"), _ids_of(database, digests)
        newest = ids == NOBODY
        newest[np.unique(ids, return_index=True)[1]] = True  # In that file, a picture's first row is its newest.
        for start, block in zip(range(0, len(ids), BLOCK), features.blocks(features.shape[1:]), strict=True):
            part = start + np.flatnonzero(newest[start : start + BLOCK])
            rows.append(draft, ids[part], digests[part].tolist(), block[part - start])


def _ids_of(database: Path, digests: Sequence[str] | NDArray[np.str_]) -> NDArray[np.int64]:
    ids = np.empty(len(digests), np.int64)
    for start in range(0, len(ids), BLOCK):
        with connect(database) as db:
            part = slice(start, start + BLOCK)
            ids[part] = [db.picture_with_digest(str(content)) or NOBODY for content in digests[part]]
    return ids


def _draft_changes(database: Path, file: Path, old: Vectors | None, draft: Path) -> None:
    """Check a file, and write those of its rows that are new or different."""
    with connect(database) as db:
        matcher, root = Matcher(file, db.usable_ids()), db.settings.root
    stored = old.stored() if old else Rows(draft)
    for paths, features in embedding_blocks(file):
        with connect(database) as db:
            found = matcher.match(finder_of(db), paths)
        ids, digests = np.array([i.id for i in found.values()], np.int64), np.array([i.digest for i in found.values()])
        features = features[list(found)]
        if (changed := ~stored.holds(ids, features)).any():
            rows.append(draft, ids[changed], digests[changed].tolist(), features[changed])
    matcher.finish(root)
    matcher.warn_of_other_length(features.shape[1], stored.width)
    without = matcher.ids[~matcher.has_row]
    if stored.width == features.shape[1]:
        without = without[stored.of_ids(without) < 0]
    with connect(database) as db:
        matcher.refuse_if_stale(db)
        missing = np.setdiff1d(without, _examples(db))
        matcher.refuse_missing([image.path for image in db.pictures_of(missing[:NAMED])], len(missing))


def _examples(db: Database) -> list[int]:
    """The pictures that were brought from outside the image folder, and so need no row."""
    return [image.id for path in db.paths_between(*starting_with(EXAMPLES)) if (image := db.image_at(path))]


def _kept(old: Rows, new: Rows) -> NDArray[np.intp]:
    """The old rows that still count beside the new ones."""
    if new.width not in (0, old.width):
        return np.empty(0, np.intp)
    counts = (old.of_ids(old.ids) == np.arange(len(old))) & (new.of_ids(old.ids) < 0)
    return np.flatnonzero(counts | (old.ids == NOBODY))


def _copy(source: Rows, which: NDArray[np.intp], target: Path) -> None:
    for start in range(0, len(which), BLOCK):
        part = which[start : start + BLOCK]
        rows.append(target, source.ids[part], np.char.decode(source.digests[part]).tolist(), source.read(part))


def _make_current(vectors: Vectors) -> None:
    """Name them in the settings, and delete the own embeddings that they replace."""
    setting, project = f"{FOLDER}/{vectors.name}#{vectors.fingerprint}", vectors.database.parent
    with connect(vectors.database, write=True) as db:
        earlier, db.settings.features = db.settings.features, setting
    if earlier and not is_mapped(earlier):
        inside(project / "features", Path(earlier).name).unlink(missing_ok=True)
    for folder in vectors.folder.parent.glob(f"{OWN}*"):
        if folder != vectors.folder:
            shutil.rmtree(folder, ignore_errors=True)
