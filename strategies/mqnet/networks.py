"""MQNet's two small networks, and the ranking loss that trains both."""

import math

import torch
from torch import Tensor, nn

from alkit.training import AuxLoss


def ranking_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Pair each entry with its mirror in the batch; the one with the higher target should lead by 1."""
    half = len(scores) // 2
    sign = torch.where(targets[:half] > targets.flip(0)[:half], 1, -1)
    return (1 - sign * (scores[:half] - scores.flip(0)[:half])).relu().sum() / max(half, 1)


class LossPredictor(AuxLoss):
    """Learns to rank images by the classifier's loss (Yoo and Kweon, CVPR 2019)."""

    takes_progress_tensor = True

    def __init__(self, stage_dims: list[int]) -> None:
        super().__init__(stage_dims)
        self.branches = nn.ModuleList(nn.Linear(dim, 128) for dim in stage_dims)
        self.output = nn.Linear(128 * len(stage_dims), 1)

    def forward(self, stages: list[Tensor]) -> Tensor:
        hidden = [branch(stage).relu() for branch, stage in zip(self.branches, stages)]
        return self.output(torch.cat(hidden, 1))[:, 0].float()

    def loss(self, stages: list[Tensor], losses: Tensor, progress: Tensor | float) -> Tensor:
        late = progress >= 0.6  # From then on, this loss leaves the backbone alone.
        if isinstance(late, Tensor):
            stages = [torch.where(late, stage.detach(), stage) for stage in stages]
        elif late:
            stages = [stage.detach() for stage in stages]
        return ranking_loss(self(stages), losses)


class MonotoneNet(nn.Module):
    """Φ: (informativeness, purity) [N, 2] -> [N]. It cannot fall as either input rises."""

    def __init__(self, generator: torch.Generator | None = None) -> None:
        super().__init__()
        self.w1, self.b1, self.w2, self.b2 = (
            nn.Parameter(torch.rand(shape, generator=generator, dtype=torch.float64))
            for shape in [(2, 64), (64,), (64,), ()]
        )

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.sigmoid(inputs @ self.w1.relu() + self.b1) @ self.w2.relu() + self.b2


@torch.enable_grad()
def meta_train(inputs: Tensor, targets: Tensor, epochs: int, generator: torch.Generator) -> MonotoneNet:
    """A fresh Φ that ranks one batch by its targets. An epoch is whole passes that make 100 steps or more."""
    net = MonotoneNet(generator)
    parameters = list(net.parameters())
    passes = math.ceil(100 / math.ceil(len(inputs) / 32))
    for epoch in range(epochs):
        rate = 1e-3 if epoch < epochs / 2 else 1e-4
        for _ in range(passes):
            for batch in torch.randperm(len(inputs), generator=generator).split(32):
                gradients = torch.autograd.grad(ranking_loss(net(inputs[batch]), targets[batch]), parameters)
                with torch.no_grad():
                    for parameter, gradient in zip(parameters, gradients):
                        parameter.sub_(gradient, alpha=rate)
    return net
