"""Street View House Numbers (Netzer, Wang, Coates, Bissacco, Wu and Ng, 2011), as cropped digits."""

from dataclasses import dataclass
from pathlib import Path

from alkit import AlkitError, OpenSetDataModule, Source, Subset
from alkit.data import data_root, fetch

_FILES = {"train": "train_32x32.mat", "test": "test_32x32.mat"}


@dataclass(kw_only=True, eq=False)
class SVHN(OpenSetDataModule):
    """SVHN without its extra set; all classes are inliers unless you name some."""

    root: str | None = None
    """A folder with train_32x32.mat and test_32x32.mat. Default: download them into the cache."""

    flippable = False
    always_images = True

    def prepare_data(self) -> None:
        root = data_root(self.root, "svhn")

        def download() -> None:
            from torchvision import datasets

            for part in _FILES:
                url, name, md5 = datasets.SVHN.split_list[part]
                datasets.utils.download_url(url, root, name, md5)

        by_hand = f"put {' and '.join(_FILES.values())} from ufldl.stanford.edu/housenumbers into {root}."
        fetch(root, lambda: all((root / name).exists() for name in _FILES.values()), download, by_hand)

    def load(self) -> Source:
        train, test = (_read(data_root(self.root, "svhn") / name) for name in _FILES.values())
        return Source([str(digit) for digit in range(10)], train, test)


def _read(path: Path) -> Subset:
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(path)
        images, labels = content["X"].transpose(3, 0, 1, 2), content["y"][:, 0]
    except (matlab.MatReadError, OSError, ValueError, KeyError, IndexError) as error:
        raise AlkitError(f"{path} is damaged ({error}). Delete it or fetch it again.") from error
    return Subset(images, labels % 10)  # The files call the digit zero 10.
