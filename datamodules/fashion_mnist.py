"""Fashion-MNIST, collected and labeled by Xiao, Rasul and Vollgraf (2017)."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from alkit import AlkitError, OpenSetDataModule, Source, Subset
from alkit.data import data_root, fetch

CLASSES = (
    "t-shirt",
    "trouser",
    "pullover",
    "dress",
    "coat",
    "sandal",
    "shirt",
    "sneaker",
    "bag",
    "ankle_boot",
)
_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]


@dataclass(kw_only=True, eq=False)
class FashionMNIST(OpenSetDataModule):
    """70,000 clothes of 28 × 28 pixels; the four kinds of top are the inliers."""

    root: str | None = None
    """A folder with the four IDX files, gzipped or not. Default: download them into the cache."""

    default_inliers = (0, 2, 4, 6)
    always_images = True

    def _paths(self) -> list[Path]:
        root = data_root(self.root, "fashion_mnist")
        for folder in (root, root / "FashionMNIST" / "raw"):
            choices = [[path for path in (folder / name, folder / f"{name}.gz") if path.is_file()] for name in _FILES]
            if all(choices):
                return [paths[0] for paths in choices]
        return []

    def prepare_data(self) -> None:
        root = data_root(self.root, "fashion_mnist")

        def download() -> None:
            from torchvision import datasets

            datasets.FashionMNIST(root, download=True)

        files = ", ".join(f"{name}.gz" for name in _FILES)
        fetch(
            root,
            lambda: bool(self._paths()),
            download,
            f"put {files} from github.com/zalandoresearch/fashion-mnist into {root}.",
        )

    def load(self) -> Source:
        images, labels, test_images, test_labels = map(read_idx, self._paths())
        return Source(CLASSES, Subset(images, labels), Subset(test_images, test_labels))


def read_idx(path: Path) -> NDArray[np.uint8]:
    data = path.read_bytes()
    try:
        # By content, since browsers unpack such files and keep their names.
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        if not data.startswith(b"\0\0\x08"):
            raise ValueError("it has no IDX header")
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (ValueError, EOFError, IndexError, gzip.BadGzipFile, zlib.error) as error:
        raise AlkitError(f"{path} is damaged ({error}). Delete it or fetch it again.") from error
