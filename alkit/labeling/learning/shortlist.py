"""The shortlist among which a large project chooses a batch.

Coleman et al., "Similarity Search for Efficient Active Learning and Search of Rare Concepts" (SEALS), AAAI 2022,
choose among the neighbours of the labels. This shortlist also has pictures that the model finds promising: each batch
scores the next slice of the pool, and hands its runners-up on to the next. For rare classes, a linear model screens
the whole pool through the index. Random pictures are there for exploring.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from alkit.config import seeds
from alkit.labeling.database import connect
from alkit.labeling.learning import passes, sampling
from alkit.labeling.learning.sampling import Ids, is_among
from alkit.labeling.learning.training import Training
from alkit.learners.refine import refine


@dataclass(frozen=True)
class Sizes:
    """The most pictures in each part of a shortlist. They follow from what a query may cost."""

    neighbours: int = 4096
    """Of the `examples` latest labeled inliers, in equal parts."""
    examples: int = 64
    screened: int = 3072
    """That a linear model rates highest in the whole pool, in equal parts for the rare classes."""
    promising: int = 2048
    """Of the slice, and as many runners-up of the last batch."""
    random: int = 2048
    newest: int = 512
    """Drawn from the pictures that arrived after all answered ones. A new group may be too small to meet by chance."""
    slice_work: float = 2e10
    """A slice has as many pictures as the model scores with so many multiplications."""


SIZES = Sizes()
PER_PLACE = 3
"""The promising and the random pictures are at least so many times the budget."""
COMMON = 20
"""A class with so many likely pictures in the sample has plenty in any slice."""
SCREEN_RIDGE, SAMPLE_WEIGHT = 1.0, 256
"""As in the haystack model: the ridge, and as how many labeled outliers the whole sample counts."""
READING_WORK = 150_000
"""Reading one picture's features takes about as long as so many multiplications."""


class Shortlist:
    """Pictures to choose among. The same labels and batches give the same ones."""

    def __init__(self, training: Training, budget: int) -> None:
        self._trained, self._store = training, training.sample_store
        self._promising = max(SIZES.promising, PER_PLACE * budget)
        with connect(training.database) as db:
            labels, memory = sampling.labels_in_order(db), db.settings.shortlist
            taken = np.array([*labels, *training.busy], np.int64)
            closed = np.append(taken, np.array(list(db.frames_of(taken)), np.int64))
            bursts = db.bursts(labels)
        # The other frames of an answered burst come only when nothing else is left.
        self._closed = taken if is_among(self._store.pool, closed).all() else closed
        self._open = self._without_closed(self._store.pool)
        self._scored_to: int = memory.get("scored_to", 0)

        draws = np.random.default_rng(seeds.derive(self._store.config.seed, training.number, "shortlist"))
        random = _draw(self._open, max(SIZES.random, PER_PLACE * budget), draws)
        newest = _draw(self._open[self._open > max(labels, default=0)], SIZES.newest, draws)
        runners_up = self._without_closed(np.unique(np.array(memory.get("runners_up", []), np.int64)))
        parts = [random, newest, runners_up, self._neighbours(labels, bursts), self._screened(), self._best_of_slice()]
        if training.classes_seen < len(training.task.classes):  # The text model has looked at the sample.
            parts.append(training.ids[: self._store.sampled])
        self.training = training.among(np.concatenate(parts), random)
        """The same model, with rows for the shortlist."""

    def _without_closed(self, ids: Ids) -> Ids:
        return ids[~is_among(ids, self._closed)]

    def _neighbours(self, labels: dict[int, str], bursts: dict[int, int]) -> Ids:
        trained = self._trained
        shown = {picture for picture, label in zip(trained.ids.tolist(), trained.labels) if trained.task.names(label)}
        inliers = {picture: label for picture, label in labels.items() if picture in shown}
        if not (examples := sampling.in_turns(inliers, bursts, SIZES.examples)):
            return self._open[:0]
        queries = self._store.vectors.rows(examples)
        found = self._store.vectors.nearest(queries, max(1, SIZES.neighbours // len(examples)), self._closed).ids
        return found[found >= 0]

    def _screened(self) -> Ids:
        """Ask the index along each rare class's direction, from a ridge regression on the labels and the sample."""
        trained, vectors = self._trained, self._store.vectors
        if not (SIZES.screened and (rare := self._rare_classes())):
            return self._open[:0]
        refined, rows = self._store.refined, trained.controller.pool.labeled
        points = refine(self._store.features[rows].to(refined.table), refined.centre, refined.transform)
        shown = [trained.task.names(trained.labels[row]) for row in rows.tolist()]
        wanted = points.new_tensor([[name in names for name in rare] for names in shown])
        sample = refine(self._store.features[: self._store.sampled].to(points), refined.centre, refined.transform)
        gram = points.T @ points + SAMPLE_WEIGHT * (sample.T @ sample) / len(sample)
        gram.diagonal().add_(SCREEN_RIDGE)
        directions = F.normalize((refined.transform @ torch.linalg.solve(gram, points.T @ wanted)).T)
        # The index takes its centre from each query. At the features' own length, that loses no precision.
        length = (self._store.features[rows[0]].to(refined.table) - refined.centre).norm()
        queries = vectors.centre + (length * directions).cpu().numpy()
        found = vectors.nearest(queries, max(1, SIZES.screened // len(rare)), self._closed).ids
        return found[found >= 0]

    def _rare_classes(self) -> list[str]:
        """Those that have an example, and that the model hardly sees in the sample."""
        trained = self._trained
        if not trained.classes_seen:
            return []
        likely = trained.task.chosen(trained.probabilities(trained.controller.pool.unlabeled)).sum(0)
        return [name for name, count in zip(trained.task.classes, likely) if trained.examples[name] and count < COMMON]

    def _best_of_slice(self) -> Ids:
        """Score the pictures that follow the last batch's slice. After the last picture comes the first."""
        if (predictor := self._trained.fitted[1]) is None:
            return self._open[:0]
        work = READING_WORK + sum(value.numel() for value in predictor.state_dict().values())
        first = self._open.searchsorted(self._scored_to, "right")
        ids = self._open.take(first + np.arange(min(len(self._open), int(SIZES.slice_work / work))), mode="wrap")
        best, their_probs = ids[:0], np.empty((0, len(self._trained.task.columns)), np.float32)
        for block, probs in passes.in_blocks(self._trained, ids):
            best, their_probs = np.append(best, block), np.concatenate([their_probs, probs])
            kept = self._most_promising(their_probs)
            best, their_probs, self._scored_to = best[kept], their_probs[kept], int(block[-1])
        return best

    def _most_promising(self, probs: NDArray[Any]) -> NDArray[np.intp]:
        return promising(probs[:, : len(self._trained.task.classes)], self._promising)

    def memory(self) -> dict[str, Any]:
        """What the next batch's shortlist goes on from. It is stored when this batch starts."""
        (round, predictor), training = self.training.fitted, self.training
        if predictor is None or not len(round.pool):
            return {}
        rows = training.controller.pool.unlabeled[self._most_promising(training.task.probabilities(round.pool.logits))]
        return {"scored_to": self._scored_to, "runners_up": training.ids[rows.numpy()].tolist()}


def promising(probs: NDArray[Any], count: int) -> NDArray[np.intp]:
    """About `count` positions or fewer in probs [N, K], ascending: each class's likeliest, and its most doubtful.

    The likeliest get two thirds. Where a class is rare, they are the doubtful ones too.
    """
    third = max(1, count // (3 * probs.shape[1]))
    if len(probs) <= 2 * third:
        return np.arange(len(probs))
    likeliest = np.argpartition(-probs, 2 * third, axis=0)[: 2 * third]
    doubtful = np.argpartition(np.abs(probs - 0.5), third, axis=0)[:third]
    return np.union1d(likeliest, doubtful)


def _draw(ids: Ids, count: int, draws: np.random.Generator) -> Ids:
    return draws.choice(ids, min(count, len(ids)), replace=False)
