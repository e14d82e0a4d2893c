"""The variation ratio of an ensemble, with and without the outlier filter.

Stojnić, Laskar and Tolias, "Training Ensembles with Inliers and Outliers for Semi-supervised Active
Learning", WACV 2024.
"""

from torch import Tensor

from alkit import ModelOptions, Recipe, Round, Strategy
from alkit.kernels import top
from alkit.strategies.random import Random
from alkit.strategy import need_outlier_class, pick_filtered


def variation_ratio(probs: Tensor) -> Tensor:
    """The share of members that disagree with the class of the mean: probs [members, N, C] -> [N]."""
    return (probs.argmax(2) != probs.mean(0).argmax(1)).float().mean(0)


class VR(Strategy):
    """Where a semi-supervised ensemble disagrees most."""

    recipe = Recipe(members=5, semi=True, outlier_class=True)

    def select(self, round: Round, budget: int) -> Tensor:
        if round.index == 0:  # One member, which cannot disagree.
            return Random().select(round, budget)
        return top(variation_ratio(round.pool.probs), budget, round.generator)


class VRFilter(VR):
    """Where a semi-supervised ensemble disagrees most, among the images that it takes for inliers."""

    def check(self, model: ModelOptions) -> None:
        need_outlier_class("vr_filter", model)

    def select(self, round: Round, budget: int) -> Tensor:
        return pick_filtered(VR(), round, budget)
