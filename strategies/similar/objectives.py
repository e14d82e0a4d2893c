"""Greedy maximisation of SIMILAR's two functions. Each returns its picks and their gains."""

import math

import torch
from torch import Tensor

from alkit import AlkitError
from alkit.kernels import by_rows, greedy_coverage, shuffled
from alkit.strategies.similar.gradients import Gradients


def flcmi(
    pool: Gradients,
    query: Gradients,
    private: Gradients,
    budget: int,
    generator: torch.Generator,
    eta: float = 1.0,
    nu: float = 1.0,
    max_rows: int | None = None,
    sample: int | None = None,
) -> tuple[Tensor, Tensor]:
    """F(A) = Σ_i max(0, min(max_{j∈A} s_ij, q_i) − π_i), with q and π the best matches in query and private."""
    ceiling, floor = eta * pool.highest(query), nu * pool.highest(private)
    rows = (ceiling > floor).nonzero()[:, 0]  # The other rows add nothing, whatever is picked.
    if max_rows is not None and len(rows) > max_rows:
        rows = rows[shuffled(len(rows), generator, rows.device)[:max_rows]]
    targets, ceiling = pool[rows], ceiling[rows]

    def similarity(candidates: Tensor) -> Tensor:
        return pool[candidates].to(targets).clamp_max_(ceiling)

    return greedy_coverage(similarity, len(pool), floor[rows], budget, generator, sample=sample)


def logdetcmi(
    pool: Gradients,
    query: Gradients,
    private: Gradients,
    budget: int,
    generator: torch.Generator,
    eta: float = 1.0,
    nu: float = 1.0,
    ridge: float = 1.0,
    sample: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The gain of j is log d(j | A ∪ P) − log d(j | A ∪ Q ∪ P), with d a conditional variance."""
    pool, query, private = pool.double(), query.double(), private.double()
    weights = pool.features.new_tensor([eta] * len(query) + [nu] * len(private))
    without = _Variances(pool, private, weights[len(query) :], ridge)
    with_query = _Variances(pool, query + private, weights, ridge)
    left = shuffled(len(pool), generator, weights.device)
    picks, gains = left.new_empty(budget), weights.new_empty(budget)
    for step in range(budget):
        tried = left if sample is None else left[shuffled(len(left), generator, left.device)[:sample]]
        gain = (without.variance[tried] / with_query.variance[tried]).log()
        if not math.isfinite(gain.sum()):
            raise AlkitError("logdetcmi's kernel is not positive definite. Lower eta and nu, or raise ridge.")
        picks[step], gains[step] = tried[gain.argmax()], gain.max()
        left = left[left != picks[step]]
        for variances in (without, with_query):
            variances.condition_on(int(picks[step]))
    return picks, gains


class _Variances:
    """M_jj − M_jC M_CC⁻¹ M_Cj for every pool image j, as the set C grows. Only C's Cholesky factor is kept."""

    def __init__(self, pool: Gradients, given: Gradients, weights: Tensor, ridge: float) -> None:
        self.pool, self.given, self.weights = pool, given, weights
        identity = torch.eye(len(given), dtype=torch.float64, device=weights.device)
        self.factor = torch.linalg.cholesky(given.to(given) + ridge * identity)
        explained = by_rows(
            lambda rows: self._projected(pool[rows]).square().sum(0),
            pool.positions,
            width=2 * len(given) + 512,
        )
        self.variance = pool.to_self() + ridge - explained

    def _projected(self, some: Gradients) -> Tensor:
        return torch.linalg.solve_triangular(self.factor, self.given.to(some) * self.weights[:, None], upper=False)

    def condition_on(self, pick: int) -> None:
        new, deviation = self.pool[pick : pick + 1], self.variance[pick].sqrt()
        row = self._projected(new)
        regression = torch.linalg.solve_triangular(self.factor.T, row, upper=True)[:, 0]
        one = self.weights.new_ones(1)
        self.given = self.given + new
        covariance = self.pool.weighted(self.given, torch.cat([-regression * self.weights, one]))
        self.variance -= (covariance / deviation).square()
        self.weights = torch.cat([self.weights, one])
        self.factor = torch.nn.functional.pad(self.factor, (0, 1, 0, 1))
        self.factor[-1] = torch.cat([row[:, 0], deviation[None]])
