"""Which of a large project's pictures its model is trained among: a fixed random sample, and the answered ones."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.io import console
from alkit.labeling.database import Database

Ids = NDArray[np.int64]

SAMPLE = 10_240
"""Pictures that stand for the pool. The haystack model has all its clusters from this size on."""
WIDER = 10
"""Features are refined by the neighbours in a sample of so many times that size, as in the largest small project."""
GROWTH = 1.05
"""The sample stays the same, and what is made of it stays cached, until the pool has grown by up to this factor."""
MOST_ANSWERS = 20_000
"""That a model is trained on."""
MOST_WITHOUT_SHORTLIST = 500_000
"""Pictures of a project whose model needs more of each picture than a frozen backbone's features."""


def _needs_pictures(db: Database) -> str:
    """The option with which the model needs more than one frozen vector for each picture, or ''."""
    model = db.settings.config["model"]
    if model.get("regions"):
        return "--model.regions true"
    if not (model.get("frozen", True) or db.settings.features):
        return "--model.frozen false"
    return "--model.pretrain.epochs" if model.get("pretrain", {}).get("epochs") else ""


def uses_shortlist(db: Database) -> bool:
    """Whether the project trains on a sample and chooses on a shortlist. Otherwise both take all its pictures."""
    return db.is_large() and not _needs_pictures(db)


def refuse_if_too_large(db: Database) -> None:
    """Before work that would take all of a project's pictures."""
    if (option := _needs_pictures(db)) and (count := db.picture_count()) > MOST_WITHOUT_SHORTLIST:
        raise AlkitError(
            f"With {option}, a model works on all pictures at once, and takes at most {MOST_WITHOUT_SHORTLIST:,}. "
            f"This project has {count:,}. Change that option with `alkit update`, or make a project of a part of them."
        )


def refuse_without_labels(db: Database) -> None:
    """Before a large project's training that needs a label. It would say so only after hours of embedding."""
    if db.is_large() and not any(map((task := db.task()).names, db.usable_labels().values())):
        kind = "tag" if task.tags else "class"
        raise AlkitError(f"No image has been given a {kind} yet, so there is nothing to train on.")


def is_among(ids: Ids, others: Ids) -> NDArray[np.bool_]:
    """As `np.isin`, for many distinct ids in ascending order. That would sort them again, where ids have large gaps."""
    found = np.zeros(len(ids), bool)
    if len(ids):
        places = ids.searchsorted(others).clip(max=len(ids) - 1)
        found[places[ids[places] == others]] = True
    return found


def _scrambled(ids: Ids, seed: int) -> NDArray[np.uint64]:
    """A hash of each id (SplitMix64)."""
    bits = (ids.astype(np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def fixed_sample(ids: Ids, seed: int, times: int = 1) -> Ids:
    """A uniform sample of ascending ids, in a random order. It changes little when some come or go.

    It leaves out the newest, up to a twentieth, so that a few new pictures change nothing at all. A sample of
    several `times` the size begins with the plain one.
    """
    if len(ids) > SAMPLE:
        steps = math.floor(math.log(len(ids) / SAMPLE, GROWTH))
        ids = ids[: math.ceil(SAMPLE * GROWTH**steps)]
    hashes, count = _scrambled(ids, seed), min(times * SAMPLE, len(ids))
    lowest = np.argpartition(hashes, count - 1)[:count]
    return ids[lowest[hashes[lowest].argsort()]]


def labels_in_order(db: Database) -> dict[int, str]:
    """As `Database.labels`, with the latest answer last."""
    return {picture: label for picture, label, _ in sorted(db.changes_since(0), key=lambda row: row[2]) if label}


def answers_to_train_on(db: Database) -> list[int]:
    """The answered pictures that have a file. Of too many, a part in which each label has its share."""
    usable = db.usable_labels()
    if len(usable) <= MOST_ANSWERS:
        return list(usable)
    console.warn_once(f"A large project trains on the {MOST_ANSWERS:,} latest answers, taking each class in turn.")
    labels = {picture: label for picture, label in labels_in_order(db).items() if picture in usable}
    return in_turns(labels, db.bursts(labels), MOST_ANSWERS)


def in_turns(labels: Mapping[int, str], bursts: Mapping[int, int], most: int) -> list[int]:
    """At most so many of some answered pictures. The labels take turns, and each gives its last entries first.

    The second frame of a burst with the same label comes after all first ones.
    """
    seen, turns = Counter[Any](), {}
    for picture, label in reversed(list(labels.items())):
        seen[burst := (bursts.get(picture, picture), label)] += 1
        seen[label] += seen[burst] == 1
        turns[picture] = seen[burst], seen[label]
    return sorted(turns, key=turns.__getitem__)[:most]
