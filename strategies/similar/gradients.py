"""Cosines between last-layer gradients, from their two factors."""

from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.kernels import by_rows, precise, residuals


@dataclass(frozen=True)
class Gradients:
    """Row i stands for residual_i ⊗ features_i. Both have unit length, or are zero."""

    residual: Tensor
    features: Tensor
    shifted: bool = False

    @classmethod
    def of(cls, probs: Tensor, features: Tensor, targets: Tensor | None, shifted: bool) -> Self:
        # The 1 is the bias's gradient. A confident residual is so short that its square needs float64.
        unit = by_rows(
            lambda block: F.normalize(F.pad(precise(block), (0, 1), value=1.0)),
            features,
            width=features.shape[1],
        )
        return cls(F.normalize(residuals(probs, targets).double(), eps=1e-300).to(unit.dtype), unit, shifted)

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return replace(self, residual=self.residual[index], features=self.features[index])

    def __add__(self, other: Self) -> Self:
        return replace(
            self,
            residual=torch.cat([self.residual, other.residual]),
            features=torch.cat([self.features, other.features]),
        )

    def double(self) -> Self:
        return replace(self, residual=self.residual.double(), features=self.features.double())

    def _similarity(self, cosines: Tensor, total: Tensor | float = 1.0) -> Tensor:
        return cosines.add_(total).div_(2) if self.shifted else cosines

    def to(self, other: Self) -> Tensor:
        """The similarities [len(self), len(other)]."""
        return self._similarity((self.features @ other.features.T).mul_(self.residual @ other.residual.T))

    def to_self(self) -> Tensor:
        return self._similarity((self.residual.any(1) & self.features.any(1)).to(self.features.dtype))

    def weighted(self, other: Self, weights: Tensor) -> Tensor:
        """`self.to(other) @ weights`, at a cost that does not grow with len(other)."""
        summed = (other.residual.T * weights) @ other.features
        # Classes by images, not the transpose: on a CPU this product is several times faster.
        return self._similarity((summed @ self.features.T).mul_(self.residual.T).sum(0), weights.sum())

    def highest(self, other: Self) -> Tensor:
        """Each row's largest similarity to `other`, and at least 0."""
        if not len(other):
            return self.features.new_zeros(len(self))
        return by_rows(lambda rows: self[rows].to(other).amax(1), self.positions, width=2 * len(other)).relu_()

    @property
    def positions(self) -> Tensor:
        return torch.arange(len(self), device=self.features.device)
