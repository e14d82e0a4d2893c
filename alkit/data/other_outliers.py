"""Outliers from a second data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.config import registry
from alkit.data.folders import list_images, usable_images
from alkit.data.grouped_splits import hold_out_groups
from alkit.data.inputs import ArrayInputs, FileInputs, Inputs, Reading, Rows
from alkit.data.source import Source, Subset
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.sources.frame_names import clip_of
from alkit.sources.opening import existing_root, is_url, root_at
from alkit.sources.paths import kind_of


@dataclass(eq=False)
class JoinedImages(Inputs):
    """Rows of several sources, all read at the size and with the channels of the first."""

    parts: Sequence[Inputs]
    rows: Rows
    """They count through the parts, one after another."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.parts[0].shape

    def take(self, rows: Rows) -> "JoinedImages":
        return JoinedImages(self.parts, self.rows[rows])

    def _pieces(self) -> list[tuple[NDArray[np.bool_], Inputs]]:
        starts = np.cumsum([0, *map(len, self.parts)])
        masks = [(start <= self.rows) & (self.rows < stop) for start, stop in pairwise(starts)]
        return [(m, part.take(self.rows[m] - start)) for m, part, start in zip(masks, self.parts, starts) if m.any()]

    def read(self, side: int, resample: str = "bilinear") -> NDArray[np.uint8]:
        return self.read_as(Reading(), side, resample)

    def read_as(self, reading: Reading, side: int, resample: str) -> NDArray[np.uint8]:
        images = np.empty((len(self), side, side, self.shape[2]), np.uint8)
        for mask, piece in self._pieces():
            read = piece.read_as(reading, side, resample)
            images[mask] = read.mean(3, keepdims=True).round() if read.shape[3] > self.shape[2] else read
        return images

    def keys(self) -> NDArray[np.int64]:
        keys = np.empty(len(self), np.int64)
        for mask, piece in self._pieces():
            keys[mask] = piece.keys()
        return keys


def with_outliers_from(source: Source, places: Sequence[str], test_share: float) -> Source:
    """The source with one more class, which holds the images of other places. A test set gets a share of them."""
    trains, tests = [source.train], [source.test] if source.test else []
    for number, place in enumerate(places, 1):
        inputs, ids = _read(place, source.train.inputs)
        others = Subset(inputs, np.full(len(ids), len(source.classes)), [f"outliers{number}/{name}" for name in ids])
        clips = {name: clip for name in others.ids if (clip := clip_of(name))}  # Each stays on one side.
        if source.test and len({clips.get(name, name) for name in others.ids}) > 1:
            others, tested = (others.take(rows) for rows in hold_out_groups(others, clips, test_share, 0))
            tests.append(tested)
        trains.append(others)
    return replace(
        source, classes=[*source.classes, "outlier"], train=_joined(trains), test=source.test and _joined(tests)
    )


def _read(place: str, like: Inputs) -> tuple[Inputs, Sequence[str]]:
    path = Path(place).expanduser()
    ids: Sequence[str] = list_images(path) if path.is_dir() else []
    if ids:
        if unread := [file for file in root_at(path).paths() if kind_of(file)]:
            console.warn(f"data.outliers_from takes the image files of {place}, and not {listing(unread, 4)}.")
        inputs: Inputs = FileInputs(path, ids, like.shape[0])
    elif path.is_dir() or is_url(place) or kind_of(place):
        digests = usable_images(existing_root(place, "data.outliers_from"))
        ids, inputs = list(digests), FileInputs(place, list(digests), like.shape[0], list(digests.values()))
    elif path.is_file() or place in registry.installed("datamodules"):
        data: Any = registry.find("datamodules", "arrays" if path.is_file() else place)
        data = data(path=str(path)) if path.is_file() else data()
        data.prepare_data()
        train = data.load().train
        inputs, ids = train.inputs, train.ids
    else:
        raise AlkitError(f"data.outliers_from: '{place}' is neither a folder, nor an .npz file, nor a datamodule.")
    if not ids:
        raise AlkitError(f"data.outliers_from: {place} holds no images.")
    if inputs.are_features != like.are_features or (like.are_features and inputs.shape != like.shape):
        wanted = f"features of length {like.shape[0]}" if like.are_features else "images"
        raise AlkitError(f"data.outliers_from: {place} must hold {wanted}, as the inliers' data does.")
    return inputs, ids


def _joined(subsets: list[Subset]) -> Subset:
    parts, labels = [subset.inputs for subset in subsets], np.concatenate([subset.labels for subset in subsets])
    inputs: Inputs = JoinedImages(parts, np.arange(len(labels)))
    if inputs.are_features:
        inputs = ArrayInputs(np.concatenate([part.array for part in parts if isinstance(part, ArrayInputs)]))
    return Subset(inputs, labels, [name for subset in subsets for name in subset.ids])
