"""CCAL: Du, Zhao, Chen, Chai, Chen and Li, "Contrastive Coding for Active Learning under Class Distribution
Mismatch", ICCV 2021."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from alkit import Pretraining, Round, Strategy
from alkit.errors import at_least
from alkit.kernels import by_rows, filled, min_max, most_similar, rank_in_group, ranked


def semantic_term(similarity: Tensor, steepness: float, threshold: float) -> Tensor:
    return torch.tanh(steepness * (similarity - threshold) / 2)


def familiarity(pool: Tensor, labeled: Tensor) -> Tensor:
    """D_c: 2 cos(x, a) − cos(x, b) + cos(a, b) for the two nearest labeled a and b, averaged over the turns.

    Unit embeddings [N, turns, D], and [n, turns, D] of one class -> [N].
    """

    def at_turn(points: Tensor, known: Tensor) -> Tensor:
        between = known @ known.T

        def of_block(block: Tensor) -> Tensor:
            cosines, nearest = (block @ known.T).topk(min(2, len(known)))
            return 2 * cosines[:, 0] - cosines[:, -1] + between[nearest[:, 0], nearest[:, -1]]

        return by_rows(of_block, points, width=len(known))

    return torch.stack([at_turn(*turn) for turn in zip(pool.unbind(1), labeled.unbind(1))]).mean(0)


@dataclass
class CCAL(Strategy):
    """Images near the labeled inliers in meaning, and unlike them in detail."""

    semantic: Pretraining = field(default_factory=lambda: Pretraining(epochs=5, min_steps=400))
    """The training of the SimCLR encoder."""
    distinctive: Pretraining = field(default_factory=lambda: Pretraining(epochs=2, min_steps=400, batch_size=32))
    """The training of the CSI encoder."""
    draws: int = 10
    """Augmented views that each embedding averages."""
    steepness: float = 100.0
    """k: how sharply the semantic score cuts."""
    threshold: float = 0.9
    """t: where the semantic score cuts."""

    def __post_init__(self) -> None:
        at_least(
            1,
            draws=self.draws,
            **{"semantic.epochs": self.semantic.epochs, "distinctive.epochs": self.distinctive.epochs},
        )

    def select(self, round: Round, budget: int) -> Tensor:
        views, targets = (round.pool, round.inliers), round.inliers.targets
        pool, labeled = (round.embed(view, self.semantic, draws=self.draws)[:, 0] for view in views)
        nearest = most_similar(pool, labeled, 1)[:, 0]
        score = semantic_term(min_max((pool * labeled[nearest]).sum(1)), self.steepness, self.threshold)

        classes = targets[nearest]
        pool, labeled = (round.embed(view, self.distinctive, rotations=True, draws=self.draws) for view in views)
        for label in classes.unique():
            score += (classes == label) * (1 - min_max(familiarity(pool, labeled[targets == label])))

        order = ranked(score, generator=round.generator)
        return filled(order[rank_in_group(order, classes) < budget // round.num_classes], order, budget)
