"""E²OAL: Zong, Chi, Wang, Cui and Huang, "Revisiting Unknowns: Towards Effective and Efficient Open-Set Active
Learning", CVPR 2026."""

import heapq
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit import AlkitError, Answers, Recipe, Round, Strategy
from alkit.kernels import filled, rank_in_group, ranked, shuffled, upper_posterior
from alkit.strategies.e2oal.learner import train_two_heads


def informativeness(probs: Tensor, jensen_shannon: bool = False) -> Tensor:
    """Far from both the uniform and the one-hot distribution: [N, K] -> [N]."""

    def distance(first: Tensor, second: Tensor) -> Tensor:
        first, second = (F.normalize(part.double() + 1e-8, p=1) for part in (first, second))
        middle = (first + second) / 2
        pairs = [(part, middle) if jensen_shannon else (middle, part) for part in (first, second)]
        return torch.stack([(a * (a / b).log()).sum(1) for a, b in pairs]).mean(0)

    return distance(probs, torch.ones_like(probs) / probs.shape[1]) * distance(
        probs, F.one_hot(probs.argmax(1), probs.shape[1])
    )


def shortlist_length(chances: Tensor, worth: Tensor, budget: int, target: float) -> int:
    """How far down a list [N] to go until its `budget` most informative images are expected to be this impure."""
    best: list[tuple[float, int, float]] = []
    expected = 0.0
    for place, (chance, value) in enumerate(zip(chances.tolist(), worth.tolist()), 1):
        heapq.heappush(best, (value, -place, chance))
        expected += chance - (heapq.heappop(best)[2] if place > budget else 0)
        if target and place >= budget and expected <= target * budget:
            return place
    return len(chances)


@dataclass
class E2OAL(Strategy):
    """The most informative among the purest images of each class, in a shortlist that is steered to an inlier rate."""

    target_rate: float = 0.6
    """The inlier rate to steer to."""
    jensen_shannon: bool = False
    """Use the divergence that the paper names. Its code swaps the arguments, which is the default."""

    recipe = Recipe(learner="alkit.strategies.e2oal.learner.Evidential")

    def __post_init__(self) -> None:
        if not 0 <= self.target_rate <= 1:
            raise AlkitError(f"strategy.target_rate must lie in [0, 1], got {self.target_rate}.")
        self.rho = self.target_rate

    def select(self, round: Round, budget: int) -> Tensor:
        classes, generator = round.num_classes, round.generator
        if round.pool.aux is None or round.pool.aux.ndim != 2:  # Under another learner it trains its own network.
            round = round.through(train_two_heads(round))
        pool, labeled = round.pool.aux, round.labeled.aux
        assert pool is not None and labeled is not None
        pure, group, worth = pool[:, 0], pool[:, 1].long(), informativeness(pool[:, 2:].softmax(1), self.jensen_shannon)
        chances = upper_posterior(torch.cat([pure, labeled[:, 0]]), generator, components=3)[: len(pool)]
        by_chance = ranked(chances, pure, generator=generator)
        length = shortlist_length(chances[by_chance], worth[by_chance], budget, self.rho)

        purest, informative = ranked(pure, generator=generator), ranked(worth, generator=generator)
        kept = purest[(rank_in_group(purest, group) < math.ceil(length / classes)) & (group[purest] < classes)]
        shortlist = informative[torch.isin(informative, kept)]
        picks = shortlist[rank_in_group(shortlist, group) < math.ceil(budget / classes)]
        return filled(picks[shuffled(len(picks), generator, picks.device)], purest, budget)

    def observe(self, answers: Answers) -> None:
        rate = float((answers.targets < answers.num_classes).double().mean())
        self.rho = min(1.0, max(0.0, self.rho + self.target_rate - rate))

    def state_dict(self) -> dict[str, Any]:
        return {"rho": self.rho}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rho = state["rho"]
