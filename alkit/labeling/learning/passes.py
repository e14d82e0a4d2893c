"""Passes of a large project's model over its mapped features."""

import os
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from alkit.io import console
from alkit.labeling.learning.sampling import Ids
from alkit.labeling.learning.scores import Scores
from alkit.labeling.learning.training import Training

BLOCK, BATCH = 16_384, 1024
"""Pictures that are read at a time, and that the model takes at a time. A CPU is fastest while they fit its cache."""


def in_blocks(training: Training, ids: Ids | None = None) -> Iterator[tuple[Ids, NDArray[np.float32]]]:
    """Some pictures, by default all, with their probabilities [n, columns] as `predict` gives them."""
    store, predictor = training.sample_store, training.predictor
    ids, device = store.pool if ids is None else np.asarray(ids, np.int64), store.engine.device
    for start in range(0, len(ids), BLOCK):
        features = torch.from_numpy(store.vectors.rows(block := ids[start : start + BLOCK])).to(device)
        with torch.no_grad():
            batches = features.split(BATCH if device.type == "cpu" else BLOCK)
            logits = torch.cat([predictor(batch.float())[0] for batch in batches])
        yield block, training.task.probabilities(logits.transpose(0, 1))


def whole(training: Training) -> Scores:
    """The model's pass over all pictures. It is made and stored, unless it is the stored one."""
    project, pool, task = training.database.parent, training.sample_store.pool, training.task
    if (last := Scores.load(project)) and last.model == training.fingerprint and np.array_equal(last.ids, pool):
        return last
    class_ids = [training.classes.ids[name] for name in task.classes] + ([] if task.tags else [-1])
    about = {"class_ids": class_ids, "tags": task.tags, "model": training.fingerprint, "labels": training.label_count}
    return Scores.write(project, pool, _all_blocks(training), **about)


def of_column(training: Training, column: int) -> NDArray[np.float32]:
    """One column of `whole`, also in a project that cannot be written to."""
    if os.access(training.database.parent, os.W_OK):
        return np.array(whole(training).probs[:, column])
    return np.concatenate([probs[:, column].copy() for probs in _all_blocks(training)])


def _all_blocks(training: Training) -> Iterator[NDArray[np.float32]]:
    with console.progress("scoring all pictures", len(training.sample_store.pool)) as advance:
        for ids, probs in in_blocks(training):
            yield probs
            advance(len(ids))
