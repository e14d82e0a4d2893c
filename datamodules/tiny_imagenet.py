"""Tiny ImageNet (Stanford's CS231n course; Le and Yang, 2015), tested on its validation split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from alkit import AlkitError, OpenSetDataModule, Source, Subset
from alkit.data import FileInputs, classes_of, data_root, fetch, labeled_by_folder, list_images
from alkit.io import read_text

_URL = "http://cs231n.stanford.edu/tiny-imagenet-200.zip"
_MD5 = "90528d7ca1a48142e341f4ef8d21d0de"
# The paper's ids, which the first release took for sorted positions. Its runs go on with them.
_FIRST_INLIERS = (
    *(29, 54, 114, 159, 171, 197, 94, 174, 192, 28, 1, 11, 5),
    *(24, 83, 128, 82, 108, 118, 98, 180, 62, 163, 111, 78),
)


@dataclass(kw_only=True, eq=False)
class TinyImageNet(OpenSetDataModule):
    """200 classes at 64 px, with the 25 land mammals as inliers; ids count the sorted WordNet ids."""

    root: str | None = None
    """tiny-imagenet-200/, or the folder that holds it. Default: download it into the cache."""

    always_images = True
    # Inferred: Stojnić et al. name 25 "land animals" by ids in an order of their own, and there are 25 land mammals.
    default_inliers = (
        *("n01882714", "n02085620", "n02094433", "n02099601", "n02099712", "n02106662", "n02113799"),
        *("n02123045", "n02123394", "n02124075", "n02125311", "n02129165", "n02132136", "n02364673"),
        *("n02395406", "n02403003", "n02410509", "n02415577", "n02423022", "n02437312", "n02480495"),
        *("n02481823", "n02486410", "n02504458", "n02509815"),
    )

    def standard_inliers(self) -> Sequence[int | str] | None:
        return _FIRST_INLIERS if self.edition == 1 else self.default_inliers

    def _folder(self) -> Path:
        root = data_root(self.root, "tiny_imagenet")
        return root if (root / "train").is_dir() else root / "tiny-imagenet-200"

    def prepare_data(self) -> None:
        root = data_root(self.root, "tiny_imagenet")

        def download() -> None:
            from torchvision.datasets.utils import download_and_extract_archive

            # Unpacked aside, so that half an archive never passes for the data set.
            download_and_extract_archive(_URL, root, root / ".unpacking", md5=_MD5)
            (root / ".unpacking" / "tiny-imagenet-200").rename(root / "tiny-imagenet-200")

        fetch(root, lambda: (self._folder() / "train").is_dir(), download, f"unpack {_URL} in {root}.")

    def load(self) -> Source:
        root = self._folder()
        train = FileInputs(root / "train", list_images(root / "train"), 64)
        classes = classes_of(train.paths)
        table = root / "val" / "val_annotations.txt"
        rows = [line.split() for line in read_text(table).splitlines() if line.strip()]
        if not all(len(row) > 1 and row[1] in classes for row in rows):
            raise AlkitError(f"{table} is damaged, or names classes that train/ lacks. Unpack the archive again.")
        test = FileInputs(root / "val" / "images", [row[0] for row in rows], 64)
        return Source(
            classes,
            labeled_by_folder(train, classes, root),
            Subset(test, [classes.index(row[1]) for row in rows]),
        )
