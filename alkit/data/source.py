"""A data set as it is loaded, and as it is split."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.data.inputs import ArrayInputs, FileInputs, Inputs, Rows, from_array
from alkit.data.split import Split
from alkit.errors import AlkitError
from alkit.io.files import digest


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

    def fingerprint(self) -> str:
        """Of all labels and a sample of the images: quick, and the same wherever the data lies."""
        train = self.train
        sample = train.inputs.take(np.unique(np.linspace(0, len(train.labels) - 1, 64).astype(np.int64)))
        content: Any = sample.fingerprint
        if isinstance(sample, FileInputs) and sample.digests is None:  # A copy has other times.
            content = [(path, (sample.root / path).stat().st_size) for path in sample.paths]
        return digest(list(self.classes), ArrayInputs(train.labels).fingerprint, content)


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
    source: str = ""
    """The fingerprint of the data before the split."""
