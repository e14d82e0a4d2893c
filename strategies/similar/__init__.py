"""SIMILAR: Kothawade, Beck, Killamsetty and Iyer, "SIMILAR: Submodular Information Measures Based Active
Learning In Realistic Scenarios", NeurIPS 2021."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from alkit import AlkitError, Recipe, Round, Strategy
from alkit.errors import at_least
from alkit.strategies.similar.gradients import Gradients
from alkit.strategies.similar.objectives import flcmi, logdetcmi


@dataclass
class SIMILAR(Strategy):
    """Images whose gradients resemble the labeled inliers' and not the labeled outliers'."""

    function: Literal["flcmi", "logdetcmi"] = "flcmi"
    """The conditional mutual information to maximise."""
    shifted: bool = False
    """Use (1 + cos) / 2 as the similarity instead of the cosine."""
    eta: float = 1.0
    """The weight of the labeled inliers."""
    nu: float = 1.0
    """The weight of the labeled outliers."""
    ridge: float = 1.0
    """What logdetcmi adds to the kernel's diagonal."""
    epsilon: float | None = None
    """Use stochastic greedy with this ε instead of exact greedy."""
    max_rows: int = 16_384
    """If more pool images than this can gain anything, flcmi sums over a sample of them."""

    recipe = Recipe(outlier_class=True)

    def __post_init__(self) -> None:
        at_least(0, eta=self.eta, nu=self.nu)
        at_least(1, max_rows=self.max_rows)
        if self.ridge <= 0 or not (self.epsilon is None or 0 < self.epsilon < 1):
            raise AlkitError("strategy.ridge must be positive, and strategy.epsilon between 0 and 1.")

    def select(self, round: Round, budget: int) -> Tensor:
        pool = Gradients.of(round.pool.probs[0], round.pool.features, None, self.shifted)
        # Without an outlier class, a labeled outlier has no gradient.
        known = round.trainable
        labeled = Gradients.of(known.probs[0], known.features, known.targets, self.shifted)
        query, private = (
            labeled[known.targets < round.num_classes],
            labeled[known.targets == round.num_classes],
        )
        sample = max(1, int(len(pool) / budget * math.log(1 / self.epsilon))) if self.epsilon else None
        if self.function == "flcmi":
            return flcmi(pool, query, private, budget, round.generator, self.eta, self.nu, self.max_rows, sample)[0]
        return logdetcmi(pool, query, private, budget, round.generator, self.eta, self.nu, self.ridge, sample)[0]
