"""Greedy facility location, which SIMILAR and the herding strategies all maximise."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from alkit.kernels.blocks import by_rows, precise
from alkit.kernels.neighbours import highest_similarity
from alkit.kernels.ranking import filled, shuffled

Similarity = Callable[[Tensor], Tensor]
"""Positions of some candidates [n] -> a new matrix [n, rows] of their similarities to all rows."""

_KEEP_UP_TO = 1 << 26
"""A similarity matrix up to this many entries (256 MB) is computed once and kept."""


def greedy_coverage(
    similarity: Similarity,
    candidates: int,
    covered: Tensor,
    budget: int,
    generator: torch.Generator,
    weights: Tensor | None = None,
    sample: int | None = None,
) -> tuple[Tensor, Tensor]:
    """Greedily maximise Σ_i weights_i · max(covered_i, max over picks j of s_ij). Returns picks and gains.

    `covered` and `weights` are [rows], and both results [budget].
    Gains only shrink, so an old gain is an upper bound and only the leaders need a new one (Minoux, 1978).
    With `sample`, each step instead takes the best of that many random candidates.
    """
    order = shuffled(candidates, generator, covered.device)  # Ties go to the first in this order.
    covered, rows = covered.clone(), len(covered)
    weights = torch.ones_like(covered) if weights is None else weights
    if sample is None and candidates * rows <= _KEEP_UP_TO:
        kept = by_rows(similarity, torch.arange(candidates, device=order.device), width=rows // 2)
        similarity = lambda positions: kept.index_select(0, positions)  # noqa: E731

    def gains_of(places: Tensor) -> Tensor:
        return by_rows(lambda part: similarity(order[part]).sub_(covered).relu_() @ weights, places, width=rows // 2)

    bounds = covered.new_full((candidates,), math.inf)
    picks, gains = [], covered.new_zeros(budget)
    for step in range(budget if rows else 0):
        if sample is None:
            best = _lazy_best(bounds, gains_of)
            if bounds[best] <= 0:
                break
        else:
            left = (bounds >= 0).nonzero()[:, 0]
            tried = left[shuffled(len(left), generator, left.device)[:sample]]
            bounds[tried] = gains_of(tried)
            best = int(tried[bounds[tried].argmax()])
        picks.append(best)
        gains[step], bounds[best] = bounds[best], -1
        torch.maximum(covered, similarity(order[best : best + 1])[0], out=covered)
    return filled(order[picks], order, budget), gains


def _lazy_best(bounds: Tensor, gains_of: Callable[[Tensor], Tensor]) -> int:
    """Refresh the highest bounds, in growing blocks, until a fresh one beats all stale ones."""
    stale, best, block = bounds.clone(), 0.0, 32
    while True:
        values, places = stale.topk(min(block, len(stale)))
        places = places[values > best]
        if not len(places):
            return int(bounds.masked_fill(stale > 0, -1).argmax())
        bounds[places], stale[places] = gains_of(places), -1
        best, block = max(best, float(bounds[places].max())), min(2 * block, 8192)


def herding(
    points: Tensor,
    labeled: Tensor,
    budget: int,
    generator: torch.Generator,
    gamma: float = 1.0,
    weights: Tensor | None = None,
) -> Tensor:
    """The positions [budget] of the points [N, D] that add most coverage to that of `labeled` [L, D].

    The kernel is exp(−gamma · ‖x − y‖²) on the unit sphere. `weights` [N] say how much each point counts.
    """
    points, labeled = (torch.nn.functional.normalize(precise(part)) for part in (points, labeled))

    def kernel(cosines: Tensor) -> Tensor:
        return cosines.sub_(1).mul_(2 * gamma).exp_()

    covered = kernel(highest_similarity(points, labeled)) if len(labeled) else points.new_zeros(len(points))
    weights = None if weights is None else weights.to(points.dtype)
    return greedy_coverage(
        lambda some: kernel(points[some] @ points.T), len(points), covered, budget, generator, weights
    )[0]


def herding_in_parts(
    features: Callable[[Tensor], Tensor],
    order: Tensor,
    labeled: Tensor,
    budget: int,
    generator: torch.Generator,
    shortlist: tuple[int, int],
    gamma: float = 1.0,
    weights: Tensor | None = None,
) -> Tensor:
    """`herding` among the first images of an order, in time that is linear in the budget.

    A large budget is spent in parts whose similarities can be kept in memory. Each has a fresh shortlist, and counts
    the picks before it as labeled.

    Args:
        features: From positions [n] to features [n, D].
        order: Positions, the most wanted first.
        labeled: Features [L, D].
        budget: How many positions to return.
        generator: For ties.
        shortlist: Its least length, and its length as a multiple of a part's picks.
        gamma: As in `herding`.
        weights: For each position.
    """
    picks, most = order[:0], math.isqrt(_KEEP_UP_TO) // shortlist[1]
    while len(picks) < budget:
        part = min(most, budget - len(picks))
        some = order[~torch.isin(order, picks)][: max(shortlist[0], shortlist[1] * part)]
        points = features(some)
        chosen = herding(
            points, labeled, part, generator, gamma, None if weights is None else weights[some.to(weights.device)]
        )
        picks, labeled = torch.cat([picks, some[chosen.to(some.device)]]), torch.cat([labeled, points[chosen]])
    return picks
