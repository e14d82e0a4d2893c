"""CIFAR-10 and CIFAR-100 (Krizhevsky, Nair and Hinton, 2009), and their corrupted test sets
(Hendrycks and Dietterich, ICLR 2019)."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from alkit import AlkitError, OpenSetDataModule, Source, Subset
from alkit.data import data_root, fetch
from alkit.io import existing, read_pickle


@dataclass(kw_only=True, eq=False)
class CIFAR10(OpenSetDataModule):
    """CIFAR-10; all classes are inliers unless you name some."""

    root: str | None = None
    """The folder that holds the unpacked Python version. Default: download it into the cache."""
    corrupted: str | None = None
    """The unpacked CIFAR-10-C or CIFAR-100-C folder, to also test on its corruptions."""
    corruptions: list[str] = field(
        default_factory=lambda: ["gaussian_blur", "brightness", "contrast", "fog", "saturate"]
    )
    """Which corruptions to test on, each over all five severities."""

    always_images = True
    _name: ClassVar[str] = "CIFAR10"
    _folder: ClassVar[str] = "cifar-10-batches-py"
    _files: ClassVar[tuple[str, ...]] = (
        "batches.meta",
        "test_batch",
        *(f"data_batch_{n}" for n in range(1, 6)),
    )
    _prefix: ClassVar[str] = ""

    def _paths(self) -> list[Path]:
        root = data_root(self.root, self._name.lower())
        return [(root if root.name == self._folder else root / self._folder) / name for name in self._files]

    def prepare_data(self) -> None:
        root, archive = data_root(self.root, self._name.lower()), f"cifar-{self._name[5:]}-python.tar.gz"

        def download() -> None:
            from torchvision import datasets

            source = getattr(datasets, self._name)  # Only its address and checksum: its reader unpickles freely.
            datasets.utils.download_and_extract_archive(source.url, root, filename=archive, md5=source.tgz_md5)

        by_hand = f"unpack {archive} from www.cs.toronto.edu/~kriz/cifar.html in {root}, giving {self._folder}/."
        fetch(root, lambda: all(path.exists() for path in self._paths()), download, by_hand)

    def load(self) -> Source:
        meta, test, *train = (read_pickle(path, "a CIFAR file") for path in self._paths())
        shifted = {name: self._corruption(name) for name in self.corruptions} if self.corrupted else {}
        return Source(meta[f"{self._prefix}label_names"], self._subset(train), self._subset([test]), shifted)

    def _subset(self, batches: list[dict[str, Any]]) -> Subset:
        images = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
        return Subset(images, np.concatenate([batch[f"{self._prefix}labels"] for batch in batches]))

    def _corruption(self, name: str) -> Subset:
        paths = [
            existing(Path(self.corrupted or "", f"{file}.npy"), "The corruption file") for file in (name, "labels")
        ]
        try:
            images, labels = (np.load(path, mmap_mode="c", allow_pickle=False) for path in paths)
        except (ValueError, EOFError) as error:
            raise AlkitError(f"{paths[0]} or labels.npy is damaged ({error}). Unpack them again.") from error
        return Subset(images, labels)


@dataclass(kw_only=True, eq=False)
class CIFAR100(CIFAR10):
    """CIFAR-100, with the 20 inlier classes of Stojnić et al."""

    default_inliers = (3, 42, 43, 88, 97, 15, 19, 21, 32, 39, 35, 63, 64, 66, 75, 37, 50, 65, 74, 80)
    _name, _folder, _files, _prefix = "CIFAR100", "cifar-100-python", ("meta", "test", "train"), "fine_"
