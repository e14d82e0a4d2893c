"""From clues about a rare class to its logit against 'outlier'.

Two fixed regressions give a guess without the class's name, and one with it. The answers then decide, in a small
multinomial regression, how far each holds here:

    logit_c = a·guess_c + b + b_c + λ·crowding + (τ + τ_c)·(guess_c with its name − guess_c)

A strategy chooses images by their looks, never by their labels, so its answers give a valid fit.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

# Logistic regressions on the 300 likeliest images of each class, in haystacks 10 to 39 of benchmarks/haystack.py.
# A clue's weight is the first number, plus the second over √(the class's labels): one example says less than twenty.
_WEIGHTS = {
    #             without the name, with it
    "likeness": ((1.15, -0.42), (0.94, -0.96)),
    "rare_traits": ((0.83, -0.29), (0.49, -0.19)),
    "common_traits": ((-0.84, -0.22), (-1.09, 1.04)),
    "leaders": ((0.27, 0.28), (-0.16, 0.11)),
    "name": ((0.0, 0.0), (0.63, 0.69)),
    "crowding": ((-0.11, -0.76), (0.08, -0.36)),
    "nearest_cluster": ((-0.71, 1.19), (-0.60, 0.02)),
    "constant": ((-9.36, 2.68), (-7.37, -1.60)),
}
CLUES = tuple(_WEIGHTS)[:-1]
LEADING, NAME, CROWDING = map(CLUES.index, ("leaders", "name", "crowding"))
# The mean and standard deviation of each weight before any answer: a, b, λ, τ, and then of each b_c and τ_c.
_PRIOR = np.array([[1.0, 0.0, 0.0, 0.7, 0.0, 0.0], [0.3, 2.0, 0.3, 0.3, 0.2, 0.3]])
_TYPICAL = -3.0
"""The guess of a usual pick, around which `a` turns."""


class Guesses(NamedTuple):
    """Tensors or arrays."""

    plain: Any
    """[n, K]"""
    by_name: Any
    """[n, K]: what the name adds to it."""
    crowding: Any
    """[n, 1]"""


def clue_weights(counts: Tensor, named: bool) -> Tensor:
    """[2, K, clues + 1] for `guess`, from each class's number of labels [K]."""
    fixed, fading = torch.tensor(list(_WEIGHTS.values()), device=counts.device).permute(2, 1, 0)[:, :, None]
    plain, with_name = fixed + fading * counts.clamp_min(1).rsqrt()[:, None]
    return torch.stack([plain, (with_name - plain) * named])


def guess(clues: Tensor, weights: Tensor) -> Guesses:
    """From standardised clues [n, K, clues]."""
    plain, by_name = (clues * weights[:, None, :, :-1]).sum(3) + weights[:, None, :, -1]
    return Guesses(plain, by_name, clues[:, :1, CROWDING])


def logits_of(weights: Any, guesses: Guesses) -> Any:
    """weights [4 + 2K] -> [n, K]."""
    (slope, bias, crowd, trust), (biases, trusts) = weights[:4], weights[4:].reshape(2, -1)
    plain = _TYPICAL + slope * (guesses.plain - _TYPICAL)
    return plain + bias + biases + crowd * guesses.crowding + (trust + trusts) * guesses.by_name


def fit_weights(
    guesses: Guesses, targets: Tensor, counts: Tensor, first: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """The most probable weights.

    Args:
        guesses: For answered images.
        targets: Theirs [n]; K is an outlier.
        counts: How many answers each stands for [n].
        first: The name's clue for the examples that the user brought [K], NaN without one, and for some pool images
            [m, K]. Examples cannot say how common a class is, but they do say whether its name fits.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax, logsumexp, softmax

    classes, answers = guesses.plain.shape[1], Guesses(*map(_array, guesses))
    truth, times = np.eye(classes + 1)[targets.cpu().numpy()], _array(counts)[:, None]
    mean, spread = _PRIOR.repeat([1, 1, 1, 1, classes, classes], 1)
    example, pool = map(_array, first) if first else (np.full(classes, np.nan), np.zeros((1, classes)))
    brought, example = np.isfinite(example), np.nan_to_num(example)

    def cost(steps: Any) -> tuple[float, Any]:  # In units of the prior's spread.
        weights = mean + spread * steps
        log_probs = log_softmax(np.pad(logits_of(weights, answers), [(0, 0), (0, 1)]), 1)
        error, trust = times * (np.exp(log_probs) - truth)[:, :classes], weights[3] + weights[-classes:]
        surprise = brought @ (logsumexp(trust * pool, 0) - trust * example)
        by_trust = (error * answers.by_name).sum(0) + brought * ((softmax(trust * pool, 0) * pool).sum(0) - example)
        shared = [(error * clue).sum() for clue in (answers.plain - _TYPICAL, 1, answers.crowding)]
        gradient = np.concatenate([shared, [by_trust.sum()], error.sum(0), by_trust])
        return steps @ steps / 2 - (times * truth * log_probs).sum() + surprise, steps + spread * gradient

    # The guess never speaks against a class, however few answers say so.
    bounds = [((0.25 - mean[0]) / spread[0], None)] + [(None, None)] * (len(mean) - 1)
    steps = minimize(cost, np.zeros(len(mean)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return guesses.plain.new_tensor(mean + spread * steps)


def _array(values: Tensor) -> Any:
    return values.double().cpu().numpy()
