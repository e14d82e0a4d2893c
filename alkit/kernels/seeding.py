"""k-means++ seeding (Arthur and Vassilvitskii, 2007), exact, without a pass over the points for each pick."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from alkit.kernels.blocks import by_rows, precise, squared_norms
from alkit.kernels.ranking import filled, shuffled

_PROPOSALS = 512


def kmeans_pp(factors: Sequence[Tensor], count: int, generator: torch.Generator, largest_first: bool = False) -> Tensor:
    """Draw positions [count] of distinct points, each in proportion to its squared distance from those drawn before.

    Point i is the outer product of row i of each factor [N, D_k], and is never built: inner products of
    such points are products of the factors' inner products.

    A distance from some picks ago is an upper bound. Proposing from the bounds and accepting with
    probability distance / bound gives the same distribution, and touches only the proposed points.
    """
    norms: Tensor = math.prod(squared_norms(factor) for factor in factors)  # type: ignore[assignment]
    size, device = len(norms), norms.device
    order = shuffled(size, generator, device)
    picks = order[norms[order].argmax()][None] if largest_first else order[:1]

    def distances(points: Sequence[Tensor], others: Sequence[Tensor]) -> Tensor:
        """Squared distances between two lists of (norms, *factors)."""
        lengths = points[0][:, None] + others[0]
        inner = precise(points[1]) @ precise(others[1]).T
        for mine, theirs in zip(points[2:], others[2:]):
            inner *= precise(mine) @ precise(theirs).T
        squared = torch.add(lengths, inner, alpha=-2)
        return squared.masked_fill_(squared <= 1e-6 * lengths, 0)  # Duplicates, but for rounding.

    def at(positions: Tensor) -> list[Tensor]:
        return [part[positions] for part in (norms, *factors)]

    def nearest(points: Sequence[Tensor], centres: Tensor) -> Tensor:
        others = at(centres)
        return by_rows(lambda *block: distances(block, others).amin(1), *points, width=max(len(centres), 256))

    bounds, known = torch.full_like(norms, math.inf), 0
    while len(picks) < count:
        bounds = torch.minimum(bounds, nearest([norms, *factors], picks[known:])).index_fill_(0, picks, 0)
        known, cumulative = len(picks), bounds.double().cumsum(0)
        if cumulative[-1] <= 0:
            break
        # Once the proposals have cost about as much as fresh bounds would, get fresh bounds.
        proposed = 0
        while len(picks) < count and (proposed < size // 4 or len(picks) == known):
            draws, chances = torch.rand(2, _PROPOSALS, generator=generator, dtype=torch.float64).to(device)
            block = torch.searchsorted(cumulative, draws * cumulative[-1], right=True).clamp_max(size - 1)
            needed = chances * bounds[block]
            if len(picks) > known:
                alive = (nearest(at(block), picks[known:]) > needed) & ~torch.isin(block, picks)
                block, needed = block[alive], needed[alive]
            points = at(block)
            too_near = ((distances(points, points) <= needed) | (block == block[:, None])).cpu().numpy()
            rejected, accepted = np.zeros(len(block), bool), []
            for number in range(len(block)):
                if not rejected[number]:
                    accepted.append(number)
                    rejected |= too_near[number]
            picks = torch.cat([picks, block[accepted]])
            proposed += _PROPOSALS
    return picks[:count] if len(picks) >= count else filled(picks, order, count)
