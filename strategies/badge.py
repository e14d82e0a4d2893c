"""BADGE: Ash, Zhang, Krishnamurthy, Langford and Agarwal, "Deep Batch Active Learning by Diverse, Uncertain
Gradient Lower Bounds", ICLR 2020."""

from torch import Tensor

from alkit import Round, Strategy
from alkit.kernels import kmeans_pp, residuals


class BADGE(Strategy):
    """k-means++ among the last layer's gradients: uncertain and diverse."""

    def select(self, round: Round, budget: int) -> Tensor:
        gradients = residuals(round.pool.probs[0]), round.pool.features
        return kmeans_pp(gradients, budget, round.generator, largest_first=True)
