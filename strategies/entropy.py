"""Uncertainty sampling by entropy (Settles, "Active Learning Literature Survey", 2009)."""

import torch
from torch import Tensor

from alkit import Round, Strategy
from alkit.kernels import top

__all__ = ["Entropy", "entropy"]


def entropy(probs: Tensor) -> Tensor:
    """In nats, over the last axis; 0 · log 0 counts as 0."""
    return torch.special.entr(probs).sum(-1)


class Entropy(Strategy):
    """The highest entropy of the mean prediction."""

    def select(self, round: Round, budget: int) -> Tensor:
        return top(entropy(round.pool.probs.mean(0)), budget, round.generator)
