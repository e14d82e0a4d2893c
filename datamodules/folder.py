"""A folder with a sub-folder of images for each class."""

from dataclasses import dataclass
from pathlib import Path

from alkit import AlkitError, OpenSetDataModule, Source
from alkit.data import FileInputs, classes_of, labeled_by_folder, usable_images, usual_side
from alkit.errors import listing
from alkit.io import console, existing


@dataclass(kw_only=True, eq=False)
class Folder(OpenSetDataModule):
    """Class folders: train/ with test/ or val/, or else a seeded hold-out."""

    root: str
    """The folder that holds the class folders, or train/ and test/."""

    always_images = True

    def load(self) -> Source:
        root = existing(self.root, "data.root")
        split = (root / "train").is_dir()
        train = _files(root / "train" if split else root, distinct=True)
        classes = classes_of(train.paths)
        if len(classes) < 2:
            raise AlkitError(f"{train.root} must hold a folder of images for each of at least two classes.")
        test = next((root / name for name in ("test", "val") if split and (root / name).is_dir()), None)
        return Source(
            classes,
            labeled_by_folder(train, classes, root),
            None if test is None else labeled_by_folder(_files(test, distinct=False), classes, root),
        )


def _files(folder: Path, distinct: bool) -> FileInputs:
    digests = usable_images(folder)
    if loose := [path for path in digests if "/" not in path]:
        console.warn(f"Skipped images of {folder} that lie in no class folder: {listing(loose)}")
    paths = [path for path in digests if "/" in path]
    if not paths:
        raise AlkitError(f"{folder} holds no class folder with images. For unlabeled images, see `alkit init`.")
    if distinct:  # A second copy would cost a second label, or end up in the hold-out.
        originals = sorted({digests[path]: path for path in reversed(paths)}.values())
        if len(originals) < len(paths):
            console.say(f"Left out {len(paths) - len(originals):,} byte-identical copies in {folder}.")
        paths = originals
    return FileInputs(folder, paths, usual_side(folder, paths), [digests[path] for path in paths])
