"""Filtering and ordering all of a project's pictures."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.labeling.audit import audit_picks
from alkit.labeling.audit_design import decide
from alkit.labeling.catalog import Catalog
from alkit.labeling.database import OUTLIER, SKIP, Database, Image, connect

if TYPE_CHECKING:
    from alkit.labeling.learning import Learning

UNLABELED, LABELED = "(none)", "(any)"


@dataclass(frozen=True)
class Filter:
    """Which pictures to list. None lets all pass."""

    label: str | None = None
    """A class, outlier, skip, '(none)' or '(any)'."""
    prediction: str | None = None
    """A class, outlier or unsure."""
    least: float = 0.0
    most: float = 1.0
    """The range of the prediction's probability."""
    batch: int | None = None
    folder: str | None = None
    suspect: bool = False
    """Only labels that the other labels contradict."""


class Opinions:
    """A model's decision and its probability for each place of a catalog; '' and NaN where it has none."""

    def __init__(
        self, catalog: Catalog, ids: NDArray[np.int64], probs: NDArray[Any], names: list[str], hidden: set[int]
    ) -> None:
        self.decisions, self.confidences = np.full(len(catalog.ids), "", object), np.full(len(catalog.ids), np.nan)
        places = catalog.places(ids)
        shown = (places >= 0) & ~np.isin(ids, list(hidden))
        if shown.any():
            self.decisions[places[shown]] = np.array([*names, OUTLIER, "unsure"], object)[decide(probs[shown])]
            self.confidences[places[shown]] = probs[shown].max(1)


def names_today(db: Database, classes: list[str]) -> list[str]:
    """A model's classes, which may have been edited since it was trained."""
    former, now = db.get("former_classes") or {}, db.get("classes")
    return [name if name in now else former.get(name) or "unsure" for name in classes]


def passing(
    db: Database, catalog: Catalog, opinions: Opinions, wanted: Filter, suspects: list[int]
) -> NDArray[np.bool_]:
    """A mask over the catalog."""
    if wanted.label not in (None, UNLABELED, LABELED, OUTLIER, SKIP, *db.get("classes")):
        raise AlkitError(f"Unknown class '{wanted.label}'.")
    mask = np.ones(len(catalog.ids), bool)
    if wanted.label == LABELED:
        mask &= (catalog.labels != "") & (catalog.labels != SKIP)
    elif wanted.label is not None:
        mask &= catalog.labels == ("" if wanted.label == UNLABELED else wanted.label)
    if wanted.prediction is not None:
        mask &= opinions.decisions == wanted.prediction
    if (wanted.least, wanted.most) != (0, 1):
        mask &= (opinions.confidences >= wanted.least) & (opinions.confidences <= wanted.most)
    if wanted.batch is not None:
        mask &= np.isin(catalog.ids, [pick.id for pick in db.picks(wanted.batch)])
    if wanted.folder:
        prefix = f"{wanted.folder.strip('/')}/"
        mask &= np.fromiter((path.startswith(prefix) for path in catalog.paths), bool, len(mask))
    return mask & np.isin(catalog.ids, suspects) if wanted.suspect else mask


def listed(database: Path, wanted: Filter, load: "Callable[[], Learning]") -> list[Image]:
    """The pictures that pass. It trains only if the filter asks for a model's opinion."""
    ids, probs, suspects = np.empty(0, np.int64), np.empty((0, 1)), []
    if wanted.prediction is not None or (wanted.least, wanted.most) != (0, 1):
        import torch

        learning = load()
        round, learning.predictor = learning.fit()
        if learning.predictor is None:
            raise AlkitError("No image has been given a class yet, so there are no predictions.")
        ids, probs = learning.ids, learning.probabilities(round, torch.arange(len(learning.ids))).numpy()
    if wanted.suspect:
        suspects = [suspect["id"] for suspect in load().assess().get("suspects", [])]
    with connect(database) as db:
        catalog, files = Catalog(db), {image.path: image for image in db.images()}
        opinions = Opinions(catalog, ids, probs, db.get("classes"), {p.id for p in audit_picks(db) if not p.label})
        return [
            files[catalog.paths[place]] for place in np.flatnonzero(passing(db, catalog, opinions, wanted, suspects))
        ]
