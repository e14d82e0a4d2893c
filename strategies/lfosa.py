"""LfOSA: Ning, Zhao, Li and Huang, "Active Learning for Open-set Annotation", CVPR 2022."""

from dataclasses import dataclass

import torch
from torch import Tensor

from alkit import Round, Strategy
from alkit.errors import at_least
from alkit.kernels import ranked, upper_posterior
from alkit.training import Classification


def scores(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Within each predicted inlier class, how surely the top logit is a high one: [N, K+1] -> [N]."""
    activation, predicted = logits.max(1)
    score = torch.zeros_like(activation, dtype=torch.float64)
    for inlier_class in range(logits.shape[1] - 1):
        score[predicted == inlier_class] = upper_posterior(activation[predicted == inlier_class], generator)
    return score


def order(logits: Tensor, generator: torch.Generator) -> Tensor:
    """Predicted inliers by score, then predicted outliers from the least certain on."""
    activation, predicted = logits.max(1)
    inlier = predicted < logits.shape[1] - 1
    tie_breaker = torch.where(inlier, activation, logits[:, :-1].logsumexp(1) - logits[:, -1])
    return ranked(inlier.int(), scores(logits, generator), tie_breaker, generator=generator)


@dataclass
class LfOSA(Strategy):
    """The images that a detector most surely takes for inliers."""

    temperature: float = 0.5
    """Divides the detector's logits in its loss."""

    def __post_init__(self) -> None:
        at_least(1e-6, temperature=self.temperature)

    def select(self, round: Round, budget: int) -> Tensor:
        detector = round.network(round.num_classes + 1)
        round.train(Classification(detector, temperature=self.temperature), round.labeled.stream())
        return order(round.through(detector).pool.logits[0], round.generator)[:budget]
