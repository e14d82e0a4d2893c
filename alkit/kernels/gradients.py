"""The last layer's gradient, residual ⊗ features, kept as its two factors."""

from torch import Tensor

from alkit.kernels.blocks import precise


def residuals(probs: Tensor, targets: Tensor | None = None) -> Tensor:
    """p − onehot(y) for probs [N, C]; y is the predicted class unless `targets` are given."""
    chosen = (probs.argmax(1) if targets is None else targets)[:, None]
    residual = precise(probs).scatter(1, chosen, 0)
    # Minus the sum of the others, since p_y − 1 rounds to nothing for a confident model.
    return residual.scatter_(1, chosen, -residual.sum(1, keepdim=True))
