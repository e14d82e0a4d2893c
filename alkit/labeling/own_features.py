"""The user's own embeddings. They are kept in the project by picture, so that they follow a rename."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.io.files import atomic, existing, file_digest, inside
from alkit.labeling.database import Database, Image, connect
from alkit.labeling.finder import Finder
from alkit.labeling.formats.entry import Entry
from alkit.labeling.location import EXAMPLES

MAX_BYTES = 16 << 30
Features = tuple[dict[str, int], NDArray[np.float32]]
"""The row of each picture's digest, and the rows [N, D]."""


def read_features(file: Path, images: Sequence[Image], root: Path) -> Features:
    """An .npz file with `paths` and `features`, matched to some images."""
    paths, features = _arrays(existing(file, "The file of features"))
    finite = np.concatenate(
        [np.isfinite(features[start : start + 8192]).all(1) for start in range(0, len(paths), 8192)]
    )
    if not finite.all():
        faulty = [f"row {row} ({paths[row]})" for row in np.flatnonzero(~finite)[:1000]]
        raise AlkitError(f"{file} has NaN or infinite values in {listing(faulty, 5)}.")
    finder, rows, unknown, seen = Finder(images, root), dict[str, int](), [], Counter[str]()
    for row, path in enumerate(paths):
        if len(found := finder.find(Entry("", path, ""))) > 1:
            raise AlkitError(f"{file}, row {row}: '{path}' could be {listing([image.path for image in found[:9]])}.")
        if found:
            rows.setdefault(found[0].digest, row)
            seen[found[0].path] += 1
        else:
            unknown.append(path)
    if doubled := [path for path, count in seen.items() if count > 1]:
        raise AlkitError(f"{file} has more than one row for {listing(doubled, 5)}.")
    if unknown:
        console.warn(f"{len(unknown):,} row(s) of {file} are for no usable image in {root}: {listing(unknown, 4)}")
    return rows, features


def _arrays(file: Path) -> tuple[list[str], NDArray[np.float32]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise AlkitError(f"{file} unpacks to more than the limit of {MAX_BYTES >> 30} GB.")
        with np.load(file, allow_pickle=False) as arrays:
            if not {"paths", "features"} <= set(arrays.files):
                raise AlkitError(
                    f"{file} must hold the arrays 'paths' and 'features', but has {listing(arrays.files)}."
                )
            paths, features = arrays["paths"], arrays["features"]
        paths = np.char.decode(paths) if paths.dtype.kind == "S" else paths
    except AlkitError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise AlkitError(
            f"Cannot read {file}: {error}. Write it with numpy.savez(file, paths=np.array(paths, str), features=...)."
        ) from error
    if paths.dtype.kind != "U" or features.dtype.kind not in "biuf" or features.ndim != 2 or not features.size:
        raise AlkitError(f"{file} must hold paths as text [N] and features as numbers [N, D], got {features.shape}.")
    if paths.size != len(features):
        raise AlkitError(f"{file} has {paths.size:,} paths, but {len(features):,} rows of features.")
    with np.errstate(over="ignore"):
        return paths.ravel().tolist(), features.astype(np.float32, copy=False)


def import_features(database: Path, file: Path) -> None:
    """Take a file's rows. Pictures that it lacks keep the rows they have, if those are of the same length."""
    with connect(database) as db:
        images = [image for image in db.images() if not image.problem]
        root, (old_rows, old) = Path(db.get("root")), stored_features(db, database.parent) or ({}, np.empty((0, 0)))
    rows, features = read_features(file, images, root)
    kept = {d: row for d, row in old_rows.items() if d not in rows} if old.shape[1] == features.shape[1] else {}
    if missing := [i.path for i in images if i.digest not in rows and i.digest not in kept and EXAMPLES not in i.path]:
        raise AlkitError(f"{file} has no row for {len(missing):,} image(s): {listing(missing, 5)}.")
    table = np.concatenate([features[list(rows.values())], *([old[list(kept.values())]] if kept else [])])
    with atomic(draft := database.parent / "features" / "new.npz") as target:
        np.savez(target, digests=np.array([*rows, *kept], "S32"), features=table)
    name = f"features/{file_digest(draft)}.npz"
    draft.replace(database.parent / name)
    with connect(database, write=True) as db:
        earlier = db.get("features")
        db.set(features=name)
    if earlier and earlier != name:
        inside(database.parent / "features", Path(earlier).name).unlink(missing_ok=True)


def stored_features(db: Database, project: Path) -> Features | None:
    if not (name := db.get("features")):
        return None
    try:
        arrays: Any
        with np.load(inside(project, name), allow_pickle=False) as arrays:
            return {digest.decode(): row for row, digest in enumerate(arrays["digests"])}, arrays["features"]
    except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
        console.warn(f"{project / name} is gone or damaged. Give it again: alkit update {project} --features FILE")
        return {}, np.empty((0, 0), np.float32)
