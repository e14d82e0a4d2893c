"""Choosing a project's next batch."""

import math
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from alkit.config.options import Pretraining
from alkit.config.registry import short_name
from alkit.errors import AlkitError
from alkit.io import tensor_files
from alkit.kernels.coverage import herding
from alkit.labeling.classes.state import Classes
from alkit.labeling.database import Batch, Database, Pick
from alkit.labeling.learning.asking_again import rows_to_ask_again
from alkit.labeling.learning.presence import present
from alkit.labeling.learning.shortlist import Shortlist
from alkit.labeling.learning.spreading import Choose, Spread
from alkit.labeling.learning.training import Training
from alkit.labeling.task import is_trained_on
from alkit.loop.pool import Pool
from alkit.round import NoLabels, Round

COVER_SAMPLE = 8192
"""Pictures among which a batch explores."""
LEAST_FIT, SHARE_OF_BEST_FIT = 1.0, 0.6
"""A name alone is suggested from so many standard deviations above the pool's mean, and this share of its best."""
TRIES = 20
"""How often the places of pictures that are gone are filled again. With half of all gone, seven times usually do."""


class Proposal(NamedTuple):
    """A batch that has been chosen, but is not the project's yet."""

    batch: Batch
    picks: list[Pick]
    classes: Classes
    shortlist: dict[str, Any] | None = None
    """As `Shortlist.memory` gives it."""

    def start(self, db: Database) -> list[Pick]:
        """Make it the project's batch, without the pictures that have been answered or removed meanwhile."""
        if db.batch_number() + 1 != self.batch.number:
            raise AlkitError("Another batch has been started meanwhile.")
        askable = db.askable(pick.id for pick in self.picks)
        if picks := [pick for pick in self.picks if db.path_of(pick.id) and pick.id in askable]:
            db.add_batch(self.batch, picks, self.classes)
            if self.shortlist is not None:
                db.settings.shortlist = self.shortlist
        return db.picks() if picks else []


def propose(training: Training, budget: int) -> Proposal:
    """Train, save the model, and choose. A large project chooses among the rows of a shortlist."""
    trained, shortlist = training, None
    if trained.store.vectors:
        if trained.classes_seen:
            trained.train()
        shortlist = Shortlist(trained, budget)
        training = shortlist.training
    controller, picks = training.controller, []
    if budget := min(budget, len(controller.pool.unlabeled) + len(training.partly_answered)):
        _show_answers(training)
        if trained.classes_seen:
            trained.save()
        picks = _choose(training, budget)
    state = controller.strategy.state_dict()
    saved = tensor_files.dumps(state, short_name(controller.strategy)) if state else None
    batch = Batch(training.number, training.context, saved, training.action)
    return Proposal(batch, picks, training.classes, shortlist.memory() if shortlist else None)


def _show_answers(training: Training) -> None:
    """Give the strategy its state and the last batch's answers, unless the classes or options have changed."""
    last, controller = training.last_batch, training.controller
    if not last or last.context != training.context:
        return
    if last.state:
        controller.strategy.load_state_dict(tensor_files.loads(last.state))
    if answered := [pick for pick in training.last_picks if is_trained_on(pick.label)]:
        keys = Pool([training.keys[pick.id] for pick in answered], controller.seed, np.arange(0)).keys
        targets = training.targets([pick.id for pick in answered], [pick.label for pick in answered])
        controller.reveal(last.number, keys, targets)


def _choose(training: Training, budget: int) -> list[Pick]:
    (round, predictor), task, seen = training.fitted, training.task, training.classes_seen
    again = rows_to_ask_again(training, budget)
    again = again[_are_present(training, again)]
    budget = min(budget - len(again), len(round.pool))
    # Only a name can look for a class that has no example. Without one, each such class's share goes to exploring;
    # and half of it does once the name has had a batch and found nothing.
    unseen = (len(task.classes) - seen) / len(task.classes)
    exploring = math.ceil(budget * unseen * (0.5 * bool(training.last_batch) if unseen and training.uses_names else 1))
    spread = _spread(training, budget)

    def by_strategy(among: Tensor, count: int) -> Tensor:
        return among[training.controller.choose(round.narrow(among) if len(among) < len(round.pool) else round, count)]

    with suppress(NoLabels):  # The strategy trains a model of its own, for which names are not enough.
        spread.take(_only_present(training, by_strategy), budget - exploring)
    if seen:
        training.store.engine.warn_of_idle_options()
    cover = _only_present(training, lambda among, count: _cover(round, among, spread.taken, count))
    spread.take(cover, budget - len(spread.taken))
    rows = torch.cat([training.controller.pool.unlabeled[spread.taken], again])
    if not len(rows):
        raise _too_many_gone(training)
    picks = [Pick(training.pictures[row].id, training.pictures[row].path, "", None) for row in rows.tolist()]
    if predictor is None:
        return picks
    if not seen:
        return [pick._replace(suggestion=name) for pick, name in zip(picks, _fitting_names(training, rows.tolist()))]
    return [
        pick._replace(suggestion=label, confidence=confidence)
        for pick, (label, confidence) in zip(picks, training.suggestions(rows))
    ]


def _are_present(training: Training, rows: Tensor) -> Tensor:
    pictures = [training.pictures[row] for row in rows.tolist()]
    found = set(present(training.database, pictures))
    return torch.tensor([picture in found for picture in pictures], dtype=torch.bool)


def _only_present(training: Training, choose: Choose) -> Choose:
    """A way to choose that chooses again in the place of pictures that are gone."""
    rows = training.controller.pool.unlabeled

    def choose_present(among: Tensor, count: int) -> Tensor:
        kept = among[:0]
        for _ in range(TRIES):
            picks = choose(among, min(count - len(kept), len(among)))
            is_present = _are_present(training, rows[picks])
            kept, among = torch.cat([kept, picks[is_present]]), among[~torch.isin(among, picks)]
            if len(kept) == count or not len(among):
                return kept
        raise _too_many_gone(training)

    return choose_present


def _too_many_gone(training: Training) -> AlkitError:
    project = training.database.parent
    return AlkitError(f"Too many pictures are gone or changed to fill a batch. Run `alkit update {project}`.")


def _spread(training: Training, budget: int) -> Spread:
    pool = training.controller.pool
    waiting, answered = (
        [training.groups.get(i, "") for i in training.ids[rows.numpy()].tolist()]
        for rows in (pool.unlabeled, pool.labeled)
    )
    return Spread(waiting, Counter(answered), budget)


def _fitting_names(training: Training, rows: list[int]) -> list[str]:
    """For each row, the class whose name clearly fits its picture, or ''.

    Before any example, a model's probabilities say little more than "probably an outlier", and a batch also has
    pictures that only explore. So the text model decides, and only about pictures that it has seen itself.
    """
    embedded, scores = training.store.text_scores.embedded(training.texts())
    fits, columns = scores.max(1)
    clear = fits >= (SHARE_OF_BEST_FIT * scores.amax(0)[columns]).clamp_min(LEAST_FIT)
    column_of = dict(zip(embedded[clear].tolist(), columns[clear].tolist()))
    return [training.task.classes[column_of[row]] if row in column_of else "" for row in rows]


def _cover(round: Round, among: Tensor, taken: Tensor, count: int) -> Tensor:
    """Positions that explore: unweighted herding on a sample of `among`, away from what is labeled or taken."""
    sample = among.roll(-round.index * COVER_SAMPLE)[: max(COVER_SAMPLE, 2 * count)]  # The pool's order is random.
    views = [round.pool.narrow(sample), round.pool.narrow(taken), round.labeled]
    if round.context.on_features:
        points = [round.embed(view, Pretraining())[:, 0] for view in views]
    else:
        encoder = round.network(1).encoder.to(round.context.engine.device)
        points = [round.run(encoder, view)[0] for view in views if len(view)]
    return sample[herding(points[0], torch.cat([points[0][:0], *points[1:]]), count, round.generator).cpu()]
