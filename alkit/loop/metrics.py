"""Measurements of a round that need no hidden label. The oracle has the others."""

import torch.nn.functional as F
from torch import Tensor

from alkit.round import Round


def batch_similarity(round: Round, picks: Tensor) -> float:
    """The mean cosine between the features of two different picks."""
    unit = F.normalize(round.pool.narrow(picks).features.double())
    return float((unit.sum(0).square().sum() - unit.square().sum()) / (len(unit) * (len(unit) - 1)))
