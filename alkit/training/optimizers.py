"""A schedule's optimiser, and its learning rate at each step."""

import math

import torch
from torch import nn

from alkit.options import Schedule


def make_optimizer(module: nn.Module, schedule: Schedule, fused: bool = True) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    lr, decay = schedule.lr, schedule.weight_decay
    if schedule.optimizer == "lars":
        from lightly.utils.lars import LARS  # Slow to import, and rarely needed.

        return LARS(parameters, lr, momentum=0.9, weight_decay=decay, trust_coefficient=0.001)
    fused = fused and parameters[0].device.type in ("cpu", "cuda")
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(parameters, lr, 0.9, weight_decay=decay, nesterov=schedule.nesterov, fused=fused)
    return torch.optim.Adam(parameters, lr, weight_decay=decay, fused=fused)


def learning_rate(schedule: Schedule, step: int, total: int, per_epoch: int) -> float:
    """A function of the step alone, so a resumed phase needs no scheduler state."""
    warmup = min(schedule.warmup_epochs * per_epoch, total)
    if step < warmup:
        return schedule.lr * (0.1 + 0.9 * step / warmup)
    progress = (step - warmup) / (total - warmup)
    factors = {
        "constant": 1.0,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "freematch": math.cos(7 * math.pi * progress / 16),
        "steps": schedule.gamma ** sum(step >= epoch * per_epoch for epoch in schedule.milestones),
    }
    return schedule.lr * factors[schedule.decay]
