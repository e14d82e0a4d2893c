"""The base of all data sources. A subclass says how to load its images; the split is made here."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
from lightning import LightningDataModule
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader

from alkit.config.editions import EDITION
from alkit.config.registry import Configurable
from alkit.data.inputs import Inputs, Rows, from_array
from alkit.data.loaders import LoaderOptions, Loaders
from alkit.data.split import Split, class_ids, hold_out, load_split, make_split, rows_of
from alkit.errors import AlkitError, at_least
from alkit.io.tables import read_csv


class Subset:
    """Images or features with their class ids.

    Args:
        inputs: An array of images or features, or `FileInputs`.
        labels: A class id for each.
        ids: A name for each that holds for life. Default: its row.
    """

    def __init__(self, inputs: Inputs | NDArray[Any], labels: Any, ids: Sequence[str] | None = None) -> None:
        self.inputs = inputs if isinstance(inputs, Inputs) else from_array(inputs, "The data")
        self.labels: Rows = np.asarray(labels, np.int64)
        self.ids = [str(row) for row in range(len(self.labels))] if ids is None else ids
        if not len(self.inputs) == len(self.labels) == len(self.ids):
            raise AlkitError(
                f"There are {len(self.inputs):,} images, {len(self.labels):,} labels and {len(self.ids):,} ids."
            )

    def take(self, rows: Rows) -> "Subset":
        """The images at some rows [n], with their labels and ids."""
        return Subset(self.inputs.take(rows), self.labels[rows], [self.ids[row] for row in rows])


@dataclass
class Source:
    """All that a data set holds, before any split."""

    classes: Sequence[str]
    train: Subset
    test: Subset | None = None
    """Without one, a seeded share of `train` is held out."""
    shifted: dict[str, Subset] = field(default_factory=dict)
    """Further test sets. Each adds the metric accuracy_<name>."""
    pictured: tuple[Inputs, NDArray[Any]] | None = None
    """For --model.names on a source of features: some unlabeled pictures, and their features [S, D]."""


@dataclass
class Benchmark:
    """A split data set. Labels count the inlier classes from 0, and len(classes) is 'outlier'."""

    classes: list[str]
    train: Subset
    """The initial and pool images alone."""
    split: Split
    tests: dict[str, Subset]
    """Inliers alone, by the name of their metric."""
    pictured: tuple[Inputs, NDArray[Any]] | None = None
    test_outliers: Inputs | None = None
    """The rest of the first test set, if it has any."""


@dataclass(kw_only=True, eq=False)
class OpenSetDataModule(Configurable, LightningDataModule, ABC):
    """A data set split into a few labeled inliers, a pool with outliers, and a test set of inliers.

    Its loaders work with any Trainer and module. Inputs are float images [n, C, H, W] in [0, 1], or features [n, D].
    """

    inliers: list[str | int] | Literal["all"] | None = None
    """The classes of interest, by name or id, or all. Default: the data set's standard ones, else all."""
    outlier_ratio: float | None = None
    """The share of outliers in the pool, from 0 to below 1. Default: as in the data."""
    pool_size: int | None = None
    """Sample the pool down to this size."""
    initial_per_class: int = 5
    """Labeled images per inlier class at the start."""
    initial_size: int | None = None
    """Instead of initial_per_class: this many inliers, drawn regardless of class."""
    test_share: float = 0.2
    """The share to hold out, if the source has no test set."""
    split_file: str | None = None
    """Take the initial and pool images from a run's split.json."""
    candidates: str | None = None
    """Keep only the pool images that this CSV file lists under 'id', as `alkit propose` writes it."""
    test_outliers: int = 10_000
    """Test on at most this many of the test set's outliers, for auroc and mean_average_precision."""

    default_inliers: ClassVar[Sequence[int | str] | None] = None
    default_budget: ClassVar[int] = 100
    flippable: ClassVar[bool] = True
    """Whether a mirror image keeps its class."""
    always_images: ClassVar[bool] = False
    """Set it if `load` never gives features, so that `--print_config` need not load the data to find out."""

    edition = EDITION  # A run that an earlier alkit began sets its own, and must then get the same split as before.

    def __post_init__(self) -> None:
        LightningDataModule.__init__(self)
        sizes = ("initial_per_class", "initial_size", "pool_size")
        at_least(1, **{f"data.{name}": getattr(self, name) for name in sizes})
        if self.outlier_ratio is not None and not 0 <= self.outlier_ratio < 1:
            raise AlkitError(f"data.outlier_ratio must be at least 0 and below 1, got {self.outlier_ratio}.")
        if not 0 < self.test_share < 1:
            raise AlkitError(f"data.test_share must lie between 0 and 1, got {self.test_share}.")

    @abstractmethod
    def load(self) -> Source:
        """Read the data set. Downloads belong in `prepare_data`, which only the first rank runs."""

    def benchmark(self, seed: int) -> Benchmark:
        """Load and split the data."""
        source = self.load()
        names = list(source.classes)
        wanted = self.default_inliers if self.inliers is None else self.inliers
        inliers = class_ids(names if wanted is None or wanted == "all" else wanted, names)
        classes = [names[inlier] for inlier in inliers]
        if "outlier" in classes:
            raise AlkitError("'outlier' cannot be an inlier class. Name the others in data.inliers.")
        target_of = np.full(len(names), len(inliers))
        target_of[inliers] = np.arange(len(inliers))

        def relabeled(subset: Subset, rows: Rows) -> Subset:
            part = subset.take(rows)
            part.labels = target_of[part.labels]
            return part

        train, test = source.train, source.test
        if test is None:
            train, test = (train.take(rows) for rows in hold_out(train.labels, self.test_share, seed))
        tests = {}
        for metric, subset in {
            "accuracy": test,
            **{f"accuracy_{n}": s for n, s in source.shifted.items()},
        }.items():
            rows = np.flatnonzero(target_of[subset.labels] < len(inliers))
            if not len(rows):
                raise AlkitError("The test set has no image of the inlier classes.")
            tests[metric] = relabeled(subset, rows)

        others = np.flatnonzero(target_of[test.labels] == len(inliers))
        others = np.sort(np.random.default_rng(0).permutation(others)[: self.test_outliers])
        split = self._split(train, target_of[train.labels], classes, seed)
        used = np.union1d(split.initial, split.pool)
        within = Split(np.searchsorted(used, split.initial), np.searchsorted(used, split.pool))
        return Benchmark(
            classes,
            relabeled(train, used),
            within,
            tests,
            source.pictured,
            test.inputs.take(others) if len(others) else None,
        )

    def _split(self, train: Subset, targets: Rows, classes: list[str], seed: int) -> Split:
        if self.split_file:
            return load_split(Path(self.split_file).expanduser(), train.ids, classes)
        return make_split(
            targets,
            classes,
            seed,
            per_class=self.initial_per_class,
            initial_size=self.initial_size,
            ratio=self.outlier_ratio,
            pool_size=self.pool_size,
        )

    def queryable(self, benchmark: Benchmark) -> Rows:
        """The rows of the pool that a strategy may pick."""
        if not self.candidates:
            return benchmark.split.pool
        path = Path(self.candidates).expanduser()
        wanted = [row["id"] for _, row in read_csv(path, ["id"])]
        rows = np.intersect1d(benchmark.split.pool, rows_of(wanted, benchmark.train.ids, path))
        if not len(rows):
            raise AlkitError(f"{path} lists no image of the pool.")
        return rows

    def configure_loaders(
        self, batch_size: int = 32, seed: int = 0, image_size: int | None = None, num_workers: int = 0
    ) -> Self:
        """Set up the loaders, and start again from the initial labels. `seed` gives the split of `alkit fit --seed`."""
        at_least(1, batch_size=batch_size, image_size=image_size)
        self._loader_options = LoaderOptions(batch_size, seed, image_size, num_workers)
        vars(self).pop("_loaders", None)
        return self

    @cached_property
    def _loaders(self) -> Loaders:
        options = vars(self).get("_loader_options", LoaderOptions())
        self.prepare_data()
        benchmark = self.benchmark(options.seed)
        return Loaders(benchmark, self.queryable(benchmark), options)

    @cached_property
    def num_classes(self) -> int:
        """The number of inlier classes. It is also the target of a labeled outlier."""
        return len(self._loaders.classes)

    def train_dataloader(self) -> DataLoader[Any]:
        """Shuffled (inputs, targets) of the labeled images: the initial ones, and all that `reveal` has added."""
        return self._loaders.train()

    def test_dataloader(self) -> DataLoader[Any] | list[DataLoader[Any]]:
        """(inputs, targets) of the test set's inliers. With shifted test sets, a list that begins with that loader."""
        loaders = self._loaders.tests()
        return loaders if loaders[1:] else loaders[0]

    def predict_dataloader(self) -> DataLoader[Any]:
        """The inputs of the pool, without their labels."""
        return self._loaders.predict()

    def reveal(self, positions: Sequence[int] | Tensor) -> Tensor:
        """Label the pool images at some positions of `predict_dataloader`, and return their targets [n]."""
        return self._loaders.reveal(positions)
