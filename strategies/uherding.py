"""UHerding: Bae, Oliveira and Sutherland, "Uncertainty Herding: One Active Learning Method for All Label Budgets",
ICLR 2025."""

from dataclasses import dataclass, field
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit import Pretraining, Round, Strategy
from alkit.errors import at_least
from alkit.kernels import by_rows, herding_in_parts
from alkit.strategies.entropy import entropy

Measure = Literal["margin", "entropy", "confidence"]


def uncertainty(logits: Tensor, temperature: float = 1.0, measure: Measure = "margin") -> Tensor:
    """[N, K] -> [N]"""
    probs = (logits / temperature).softmax(1)
    first, second = F.pad(probs, (0, 1)).topk(2).values.T
    return entropy(probs) if measure == "entropy" else 1 - first + second * (measure == "margin")


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """The τ in 1.0, 1.1, …, 19.9 with the lowest calibration error, over as many bins as there are classes."""
    temperatures = torch.arange(10, 200, dtype=torch.float64) / 10
    logits, classes = logits.double().cpu(), logits.shape[1]
    right = (logits.argmax(1) == targets.cpu()).double()
    errors = []
    for temperature in temperatures:
        confidence = (logits / temperature).softmax(1).amax(1)
        bins = ((confidence * classes).ceil().long() - 1).clamp(0, classes - 1)
        errors.append(bins.bincount(confidence - right).abs().sum())
    return float(temperatures[torch.stack(errors).argmin()])


def radius(labeled: Tensor) -> float:
    """The smallest distance between two unit vectors [L, D] that are not duplicates, or 1."""

    def nearest(block: Tensor) -> Tensor:
        distances = torch.cdist(block.double(), labeled.double())
        return distances.masked_fill_(distances < 1e-3, torch.inf).amin(1)

    smallest = by_rows(nearest, labeled, width=2 * len(labeled)).min() if len(labeled) else torch.tensor(torch.inf)
    return float(smallest.nan_to_num(posinf=1.0))


@dataclass
class UHerding(Strategy):
    """Covers the pool, weighted by a calibrated uncertainty, with a kernel that narrows as labels grow."""

    measure: Measure = "margin"
    """The uncertainty: one minus the margin, the entropy, or one minus the top probability."""
    encoder: Pretraining = field(default_factory=lambda: Pretraining(epochs=5))
    """SimCLR's training, for the kernel's features. Frozen features are used as they are."""
    sample: int = 8192
    """A larger pool is stood in for by a fresh sample of this size. The paper's is up to 35,000."""

    def __post_init__(self) -> None:
        at_least(1, sample=self.sample, **{"encoder.epochs": self.encoder.epochs})

    def select(self, round: Round, budget: int) -> Tensor:
        labeled, temperature = round.embed(round.labeled, self.encoder)[:, 0], self._temperature(round)
        logits = round.pool.logits[..., : round.num_classes].log_softmax(2).logsumexp(0)
        sigma = radius(labeled)
        round.log(temperature=temperature, radius=sigma)
        return herding_in_parts(
            lambda some: round.embed(round.pool.narrow(some), self.encoder)[:, 0],
            torch.randperm(len(round.pool), generator=round.generator),
            labeled,
            budget,
            round.generator,
            shortlist=(self.sample, 2),
            gamma=1 / sigma**2,
            weights=uncertainty(logits, temperature, self.measure),
        )

    def _temperature(self, round: Round) -> float:
        """From a second model, which has not seen the last three tenths of the labeled inliers."""
        inliers = (round.labeled.targets < round.num_classes).nonzero()[:, 0]
        if len(inliers) < 4:
            return 1.0
        latest = inliers[round.labeled.rounds[inliers].argsort(stable=True)][-(3 * len(inliers) // 10) :]
        held_out = torch.zeros(len(round.labeled), dtype=torch.bool).index_fill_(0, latest.cpu(), True)
        seen = round.retrained(round.labeled.narrow(~held_out)).labeled.narrow(held_out)
        return fit_temperature(seen.logits[0, :, : round.num_classes], seen.targets)
