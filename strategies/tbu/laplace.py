"""A last-layer Laplace approximation, and TBU's rule for low epistemic uncertainty. All in float64."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.kernels import by_rows

DEFAULT_LAMBDA = math.pi / 8


def covariance(features: Tensor, probs: Tensor, prior: float) -> Tensor:
    """Σ = (Σ_x p*(1 − p*) φφᵀ + prior · I)⁻¹, through eigenvalues, so that a singular sum cannot fail."""
    features, top = features.double(), probs.double().amax(1, keepdim=True)
    values, vectors = torch.linalg.eigh((features * top * (1 - top)).T @ features)
    return vectors / (values.clamp_min(0) + max(prior, 1e-12)) @ vectors.T


def variances(features: Tensor, sigma: Tensor) -> Tensor:
    """φᵀ Σ φ for each row."""
    return by_rows(lambda block: (block.double() @ sigma * block).sum(1), features, width=2 * len(sigma)).clamp_min(0)


def mean_field(logits: Tensor, bias: Tensor, variance: Tensor, lam: Tensor | float) -> Tensor:
    """The logits φᵀW + b with their first part, but not the bias, divided by √(1 + λ v)."""
    return (logits.double() - bias) / (1 + lam * variance[:, None]).sqrt() + bias


@torch.enable_grad()
def fit_lambda(logits: Tensor, bias: Tensor, variance: Tensor, targets: Tensor) -> float:
    """The λ ≥ 0 under which held-out targets are likeliest."""
    log_lambda = variance.new_tensor(math.log(DEFAULT_LAMBDA), requires_grad=True)
    optimizer = torch.optim.LBFGS([log_lambda], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = F.cross_entropy(mean_field(logits, bias, variance, log_lambda.clamp(-30, 30).exp()), targets)
        value.backward()
        return value

    optimizer.step(loss)
    return float(log_lambda.detach().clamp(-30, 30).exp())


def low_epistemic(
    entropies: Tensor, predicted: Tensor, labeled_entropies: Tensor, targets: Tensor, percentile: float
) -> Tensor:
    """Where a pool image's entropy is below that percentile of the labeled images of its predicted class."""
    low = torch.zeros_like(predicted, dtype=torch.bool)
    for label in targets.unique():
        low |= (predicted == label) & (entropies < labeled_entropies[targets == label].quantile(percentile / 100))
    return low
