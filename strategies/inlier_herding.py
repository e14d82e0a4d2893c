"""alkit's own strategy: cover the part of the pool that is probably relevant and still in doubt.

The coverage objective is MaxHerding's (Bae, Noh and Sutherland, ECCV 2024).
"""

import torch
from torch import Tensor

from alkit import Recipe, Round, Strategy
from alkit.kernels import herding_in_parts, top


def worth(probs: Tensor, num_classes: int) -> Tensor:
    """P(inlier)² · (0.15 + √(second likeliest inlier class / likeliest)): probs [N, C] -> [N].

    Without the 0.15, outliers would win wherever the classes are easy, since no class fits an outlier.
    """
    inlier = probs[:, :num_classes]
    first, second = inlier.topk(min(2, num_classes)).values[:, [0, -1]].T
    return inlier.sum(1) ** 2 * (0.15 + (second / first.clamp_min(torch.finfo(probs.dtype).tiny)).sqrt())


class InlierHerding(Strategy):
    """Covers the likely inliers whose class is in doubt. The first choice on frozen features."""

    recipe = Recipe(learner="kernel", semi=True, outlier_class=True)

    def select(self, round: Round, budget: int) -> Tensor:
        weights = worth(round.pool.probs.mean(0), round.num_classes)
        order = top(weights, max(2000, 4 * budget), round.generator)
        return herding_in_parts(
            lambda some: round.pool.narrow(some).features,
            order,
            round.labeled.features,
            budget,
            round.generator,
            shortlist=(2000, 4),
            weights=weights,
        )
