"""EAOA: Zong and Huang, "Rethinking Epistemic and Aleatoric Uncertainty for Active Open-Set Annotation: An
Energy-Based Approach", CVPR 2025."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit import Answers, Objective, Round, Step, Strategy
from alkit.errors import at_least
from alkit.kernels import filled, min_max, most_similar, rank_in_group, ranked, shuffled, upper_posterior
from alkit.models import Network
from alkit.training import masked_mean


def epistemic(logits: Tensor) -> Tensor:
    """EU: the inlier classes' free energy plus softplus of the outlier logit: [N, K+1] -> [N]."""
    return F.softplus(logits[:, -1]) - logits[:, :-1].logsumexp(1)


def aleatoric(logits: Tensor) -> Tensor:
    """AU = log(1 − top probability): [N, C] -> [N]."""
    return logits.scatter(1, logits.argmax(1, keepdim=True), -math.inf).logsumexp(1) - logits.logsumexp(1)


def vote_logits(votes: Tensor, counts: Tensor) -> Tensor:
    """Votes [N, K+1] as if each label had the mean inlier count. A label that nothing has is left out."""
    return torch.where(counts > 0, votes * counts[:-1].float().mean() / counts, -math.inf)


class _Detector(Objective):
    def __init__(self, network: Network, margins: tuple[float, float], energy_weight: float) -> None:
        super().__init__()
        self.network, self.margins, self.energy_weight = network, margins, energy_weight

    def loss(self, step: Step) -> Tensor:
        [batch] = step.batches
        logits, _ = self.network(step.views.for_network.weak(batch.inputs))
        energy, outlier = -logits[:, :-1].logsumexp(1), batch.targets == logits.shape[1] - 1
        too_high, too_low = (energy - self.margins[0]).relu(), (self.margins[1] - energy).relu()
        real = batch.weights > 0
        hinges = masked_mean(too_high.square(), real & ~outlier) + masked_mean(too_low.square(), real & outlier)
        return batch.mean(F.cross_entropy(logits, batch.targets, reduction="none")) + self.energy_weight * hinges


@dataclass
class EAOA(Strategy):
    """The most ambiguous among the cleanest images of each class, in a shortlist that adapts its length."""

    inlier_margin: float = -25.0
    """The detector pushes inliers' energy below this."""
    outlier_margin: float = -7.0
    """The detector pushes outliers' energy above this."""
    neighbours: int = 250
    """How many pool images each labeled image votes for."""
    initial_k: int = 5
    """The first shortlist, as a multiple of the budget."""
    target_rate: float = 0.6
    """The inlier rate that the shortlist's length is steered to, within 0.05."""

    def __post_init__(self) -> None:
        at_least(1, neighbours=self.neighbours, initial_k=self.initial_k)
        self.k = self.initial_k

    def select(self, round: Round, budget: int) -> Tensor:
        generator = round.generator
        learned, voted = self._epistemic(round)
        cleanliness = upper_posterior(-min_max(learned), generator) * upper_posterior(-min_max(voted), generator)
        cleanest = ranked(cleanliness, -learned, generator=generator)

        logits = (round.pool.logits[..., : round.num_classes].log_softmax(2)).logsumexp(0)
        ambiguity, predicted = aleatoric(logits), logits.argmax(1)
        informative = ranked(upper_posterior(min_max(ambiguity), generator), ambiguity, generator=generator)
        quota = math.ceil(budget / round.num_classes)
        shortlist = informative[torch.isin(informative, cleanest[rank_in_group(cleanest, predicted) < self.k * quota])]
        picks = shortlist[rank_in_group(shortlist, predicted) < quota]
        return filled(picks[shuffled(len(picks), generator, picks.device)], cleanest, budget)

    def _epistemic(self, round: Round) -> tuple[Tensor, Tensor]:
        """From the detector's logits, and from the votes of the labeled images for their neighbours."""
        targets, outputs = round.labeled.targets, round.num_classes + 1
        counts, network = targets.bincount(minlength=outputs), round.network(outputs)
        margins = self.inlier_margin, self.outlier_margin
        round.train(_Detector(network, margins, 0.01 if counts[-1] else 0.0), round.labeled.stream())
        seen = round.through(network)
        pool, labeled = F.normalize(seen.pool.features), F.normalize(seen.labeled.features)
        voted_for = most_similar(labeled, pool, min(self.neighbours, len(pool)))
        votes = (voted_for * outputs + targets[:, None]).flatten().bincount(minlength=len(pool) * outputs)
        return epistemic(seen.pool.logits[0]), epistemic(vote_logits(votes.view(-1, outputs), counts))

    def observe(self, answers: Answers) -> None:
        surplus = float((answers.targets < answers.num_classes).double().mean()) - self.target_rate
        if abs(surplus) > 0.05 + 1e-9:
            self.k = max(1, self.k + (1 if surplus > 0 else -1))

    def state_dict(self) -> dict[str, Any]:
        return {"k": self.k}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.k = state["k"]
