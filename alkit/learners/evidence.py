"""Letting the answers decide how far to trust each clue about a rare class: a small multinomial regression.

The logit of class c against 'outlier' is  a·(likeness_c − 4) + b + b_c + λ·crowding + (τ + τ_c)·name_c.
A strategy chooses images by their looks, never by their labels, so its answers give a valid fit.
"""

from typing import Any

import numpy as np
from torch import Tensor

# The mean and standard deviation of each weight before any answer: a, b, λ, τ, and then of each b_c and τ_c.
_PRIOR = np.array([[1.5, -1.5, -0.7, 0.5, 0.0, 0.0], [0.7, 2.0, 0.4, 0.3, 0.7, 0.3]])
_TYPICAL = 4.0


def logits_of(weights: Any, likeness: Any, crowding: Any, names: Any) -> Any:
    """weights [4 + 2K], likeness and names [n, K], crowding [n] -> [n, K]. For tensors and arrays alike."""
    (slope, bias, crowd, trust), (biases, trusts) = weights[:4], weights[4:].reshape(2, -1)
    return slope * (likeness - _TYPICAL) + bias + biases + crowd * crowding[:, None] + (trust + trusts) * names


def fit_weights(
    likeness: Tensor, crowding: Tensor, names: Tensor, targets: Tensor, counts: Tensor | None = None
) -> Tensor:
    """The most probable weights, given the clues of answered images. Target K is an outlier; `counts` [n] weigh."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    classes = likeness.shape[1]
    like, crowd, name = (clue.double().cpu().numpy() for clue in (likeness, crowding, names))
    truth = np.eye(classes + 1)[targets.cpu().numpy()]
    times = np.ones((len(truth), 1)) if counts is None else counts.double().cpu().numpy()[:, None]
    mean, spread = _PRIOR.repeat([1, 1, 1, 1, classes, classes], 1)

    def cost(steps: Any) -> tuple[float, Any]:  # In units of the prior's spread.
        log_probs = log_softmax(np.pad(logits_of(mean + spread * steps, like, crowd, name), [(0, 0), (0, 1)]), 1)
        error = times * (np.exp(log_probs) - truth)[:, :classes]
        shared = [(error * clue).sum() for clue in (like - _TYPICAL, 1, crowd[:, None], name)]
        gradient = np.concatenate([shared, error.sum(0), (error * name).sum(0)])
        return steps @ steps / 2 - (times * truth * log_probs).sum(), steps + spread * gradient

    steps = np.zeros(len(mean))
    if len(truth):
        # Likeness never speaks against a class, however few answers say so.
        bounds = [((0.3 - mean[0]) / spread[0], None)] + [(None, None)] * (len(mean) - 1)
        steps = minimize(cost, steps, jac=True, method="L-BFGS-B", bounds=bounds).x
    return likeness.new_tensor(mean + spread * steps)
