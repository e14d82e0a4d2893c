"""Splitting scores into a low and a high group with a Gaussian mixture."""

import warnings

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor


def upper_posterior(values: Tensor, generator: torch.Generator) -> Tensor:
    """The probability [N] of the component with the higher mean; 0.5 with fewer than two distinct values."""
    if len(values) < 2 or values.min() == values.max():
        return torch.full_like(values, 0.5, dtype=torch.float64)
    column = values.double().cpu().numpy()[:, None]
    seed = int(torch.randint(1 << 31, (), generator=generator))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Ten steps are part of the methods.
        mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=seed).fit(column)
    return torch.from_numpy(mixture.predict_proba(column)[:, mixture.means_.argmax()]).to(values.device)
