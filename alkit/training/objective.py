"""What a phase of training minimises. An objective knows no device, rank or loader."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alkit.data.augmenter import Augmenter
from alkit.models.network import Network


@dataclass
class Batch:
    """This rank's part of one stream's batch."""

    inputs: Tensor
    """As stored, [n, C, H, W] in uint8 or [n, D]; `Step.views` turns them into network input."""
    targets: Tensor
    """[n]"""
    weights: Tensor
    """[n]; 0 for the copies that pad the ranks' parts to one length."""
    positions: Tensor
    """Where each image stands in its stream."""
    size: float
    """The global batch size per rank. Divide a weighted sum by it to get the global mean."""
    padding: int = 0
    """How many of the last rows are such copies."""

    def mean(self, values: Tensor) -> Tensor:
        """This rank's share of the weighted mean of values [n] over the global batch."""
        return (values * self.weights).sum() / self.size


@dataclass
class Step:
    """What `Objective.loss` gets: a batch of each stream, the augmenter, and how far the phase is."""

    batches: list[Batch]
    """One for each stream."""
    views: Augmenter
    index: int
    total: int
    world: int = 1
    clock: Tensor | None = None
    """Holds the progress while a step is replayed."""
    span: int = 1
    """For `after_step`: how many batches, up to this one, the optimiser's step took its gradient from."""

    def reaches(self, share: float) -> bool:
        """For `after_step`: whether this is the step that completes a share of the phase. Exactly one does."""
        return 0 <= self.index + 1 - math.ceil(share * self.total) < self.span

    def mean_over_ranks(self, values: Tensor) -> Tensor:
        """For statistics of the global batch. No gradient flows through it."""
        values = values.detach() / self.world
        if self.world > 1:
            torch.distributed.all_reduce(values)
        return values

    @property
    def progress(self) -> float:
        """The share of the phase that is done. A replay cannot follow it, or `index`, within `Objective.loss`."""
        return self.index / self.total

    @property
    def progress_tensor(self) -> Tensor:
        """`progress` on the batches' device, where a replay keeps it up to date."""
        if self.clock is not None:
            return self.clock
        return torch.full((), self.progress, device=self.batches[0].inputs.device)


class Objective(nn.Module, ABC):
    """Holds the networks of a phase and computes its loss.

    Keep all state in parameters and buffers: a resumed run restores a finished phase from them.
    """

    needs_whole_schedule: ClassVar[bool] = False
    """Whether a part of the phase is of no use, so that a callback such as EarlyStopping must not end it."""

    @abstractmethod
    def loss(self, step: Step) -> Tensor:
        """The scalar to minimise on this rank's part of the step."""

    def before_epoch(self) -> None:
        """Called on every rank."""

    def after_step(self, step: Step) -> None:
        """Called on every rank, after the optimiser's step."""


class AuxLoss(nn.Module, ABC):
    """A module on the backbone's pooled stage outputs that trains along with the classifier."""

    takes_progress_tensor: ClassVar[bool] = False
    """Get `progress` as a tensor instead of a float, which lets a GPU replay the step."""

    def __init__(self, stage_dims: list[int]) -> None:
        super().__init__()

    @abstractmethod
    def forward(self, stages: list[Tensor]) -> Tensor:
        """A value [n] for each image, which strategies read as `round.pool.aux`."""

    @abstractmethod
    def loss(self, stages: list[Tensor], losses: Tensor, progress: Any) -> Tensor:
        """The term to add, given the detached cross-entropy [n] of the labeled images."""


class Classification(Objective):
    """Weighted cross-entropy over all streams in one forward pass. The last stream is the labeled one.

    With one stream this is the supervised phase; with pseudo-labels before it, the semi-supervised one.
    """

    def __init__(self, network: Network, aux: AuxLoss | None = None, temperature: float = 1.0) -> None:
        super().__init__()
        self.network, self.aux, self.temperature = network, aux, temperature

    def loss(self, step: Step) -> Tensor:
        inputs, targets, weights = (
            torch.cat([getattr(batch, part) for batch in step.batches]) for part in ("inputs", "targets", "weights")
        )
        stages: list[Tensor] = []
        logits, _ = self.network(step.views.for_network.weak(inputs), None if self.aux is None else stages)
        losses = F.cross_entropy(logits / self.temperature, targets, reduction="none")
        # By the batch size, not the sum of the weights: doubtful pseudo-labels teach less.
        loss = (weights * losses).sum() / sum(batch.size for batch in step.batches)
        if self.aux is not None:
            last = step.batches[-1]
            start, real = len(targets) - len(last.targets), len(last.targets) - last.padding
            # A rank that holds only padding still has to give DDP a gradient for every weight.
            labeled = slice(start, start + real if real else None)
            progress = step.progress_tensor if self.aux.takes_progress_tensor else step.progress
            term = self.aux.loss([stage[labeled] for stage in stages], losses[labeled].detach(), progress)
            loss = loss + (term if real else 0 * term)
        return loss


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of values [n] where the mask is true, or 0. Unlike indexing, it makes no GPU's host wait."""
    return (values * mask).sum() / mask.sum().clamp_min(1)
