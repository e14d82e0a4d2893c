"""Searching a large project. The neighbour index proposes some pictures, and only those are scored."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError
from alkit.labeling.database import connect
from alkit.labeling.media.as_scanned import scanned_digests
from alkit.labeling.vectors.nearest import directions
from alkit.labeling.vectors.store import BLOCK, Vectors

if TYPE_CHECKING:
    from alkit.labeling.learning.sample_store import SampleStore
    from alkit.labeling.learning.training import Training

Ids = NDArray[np.int64]

MOST_HITS = 100_000
NO_SPOTS = "This project keeps no regions, which a search from a spot needs. They take --model.regions true."
SCORED_ALL_UP_TO = 20_000
"""Where a filter leaves no more pictures than this, each of them is scored."""
SPARE = 100
"""The index proposes so many more than are asked for, since its cosines are rounded."""
BEST_FITS, NEIGHBOURS_OF_A_FIT = 24, 400
"""A text is scored on the sample, and on so many neighbours of so many of the sample's best fits."""


class Ranking(NamedTuple):
    """Pictures and their scores, the best first."""

    ids: Ids
    scores: NDArray[Any]
    covers: str = ""
    """A sentence on which pictures were considered, unless that is all of them."""


def ranked(
    vectors: Vectors,
    top: int,
    examples: NDArray[Any] | None = None,
    text: tuple["SampleStore", str] | None = None,
    among: Ids | None = None,
    without: Iterable[int] = (),
) -> Ranking:
    """The pictures that are most like some examples, fit a text best, or both.

    Args:
        vectors: The project's.
        top: How many at most.
        examples: Features [n, D]. A picture's score is its mean cosine with them.
        text: A store with the text model, and the caption to give it.
        among: Only these pictures count.
        without: These do not.
    """
    if top > MOST_HITS:
        raise AlkitError(f"A search lists at most {MOST_HITS:,} of a large project's pictures. See `alkit predict`.")
    hidden, covers = np.fromiter(without, np.int64), ""
    if among is not None and len(among) <= SCORED_ALL_UP_TO:
        ids = among[vectors.has(among)]
    else:
        queries = [] if examples is None else [(_mean_example(vectors, examples), top + SPARE)]
        if text:
            queries.append((text[0].text_scores.best_fits(text[1], BEST_FITS).cpu().numpy(), NEIGHBOURS_OF_A_FIT))
        ids = np.concatenate([vectors.nearest(own, k, hidden, among).ids.ravel() for own, k in queries])
        ids = np.unique(ids[ids >= 0])
        if text:
            covers = (
                f"A text is scored on a random {text[0].sampled:,} of the {len(text[0].pool):,} pictures, and on the "
                f"{len(ids):,} nearest to their best fits{'' if examples is None else ' and to the examples'}."
            )
    scores = []
    if text:
        ids, fits = _fits(*text, ids)
        scores.append(fits)
    if examples is not None:
        scores.append(_likeness(vectors, examples, ids))
    together = scores[0] if len(scores) == 1 else np.sum([own / (own.std() or 1) for own in scores], 0)
    counts = ~np.isin(ids, hidden) & (among is None or np.isin(ids, among))
    return _best(ids[counts], together[counts], top)._replace(covers=covers)


def _mean_example(vectors: Vectors, examples: NDArray[Any]) -> NDArray[np.float32]:
    """Features [1, D] whose cosine orders pictures as their mean cosine with the examples does."""
    centre = vectors.centre
    return centre + np.abs(examples - centre).max() * directions(examples, centre).mean(0, keepdims=True)


def _likeness(vectors: Vectors, examples: NDArray[Any], ids: Ids) -> NDArray[np.float32]:
    centre = vectors.centre
    wanted, parts = directions(examples, centre).mean(0), np.split(ids, range(BLOCK, len(ids), BLOCK))
    return np.concatenate([directions(vectors.rows(part), centre) @ wanted for part in parts])


def _fits(store: "SampleStore", caption: str, ids: Ids) -> tuple[Ids, NDArray[np.float32]]:
    """The sample's pictures and these, each with its fit to a caption."""
    pictures = store.pictures[: store.sampled]
    with connect(store.database) as db:
        pictures = pictures + db.pictures_of(np.setdiff1d(ids, [picture.id for picture in pictures]))
    ids = np.array([picture.id for picture in pictures])
    files = store.source.inputs([i.path for i in pictures], store.files.side, [i.digest for i in pictures])
    files.scanned = scanned_digests(store.database, files.paths)
    wider = store.text_scores.widened(caption, files, store.vectors.rows(ids))
    return ids, wider.scores(caption).cpu().numpy()


def by_class(training: "Training", column: int, top: int, without: Iterable[int]) -> Ranking:
    """The pictures to which the model gives a class's highest probabilities, in its pass over them all."""
    from alkit.labeling.learning.passes import of_column

    pool = training.sample_store.pool
    counts = np.isin(pool, np.fromiter(without, np.int64), invert=True)
    return _best(pool[counts], of_column(training, column)[counts], top)


def _best(ids: Ids, scores: NDArray[Any], top: int) -> Ranking:
    order = np.argsort(-scores, kind="stable")[:top]
    return Ranking(ids[order], scores[order])
