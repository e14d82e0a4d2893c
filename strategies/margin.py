"""Margin sampling (Scheffer, Decomain and Wrobel, IDA 2001)."""

from torch import Tensor

from alkit import Round, Strategy
from alkit.kernels import top


class Margin(Strategy):
    """The smallest gap between the two likeliest classes."""

    def select(self, round: Round, budget: int) -> Tensor:
        first, second = round.pool.probs.mean(0).topk(2).values.T
        return top(second - first, budget, round.generator)
