"""Turning scores into picks. Higher always wins, and the run's generator breaks ties."""

import torch
from torch import Tensor

from alkit.errors import AlkitError


def shuffled(count: int, generator: torch.Generator, device: torch.device) -> Tensor:
    """A random order [count], drawn on the CPU so that it is the same on every device."""
    return torch.randperm(count, generator=generator).to(device)


def ranked(scores: Tensor, *tie_breakers: Tensor, generator: torch.Generator) -> Tensor:
    """All positions [N], best first. Each further tensor [N] decides only among equals of those before it."""
    order = shuffled(len(scores), generator, scores.device)
    for key in reversed((scores, *tie_breakers)):
        if key.isnan().any():
            raise AlkitError("Cannot rank scores that contain NaN.")
        order = order[key[order].argsort(descending=True, stable=True)]
    return order


def top(scores: Tensor, budget: int, generator: torch.Generator) -> Tensor:
    """The positions [budget] of the highest scores [N]."""
    return ranked(scores, generator=generator)[:budget]


def filled(picks: Tensor, order: Tensor, budget: int) -> Tensor:
    """The picks [n], made up to [budget] with the first positions in `order` [N] that they lack."""
    return torch.cat([picks, order[~torch.isin(order, picks)]])[:budget]


def rank_in_group(order: Tensor, groups: Tensor) -> Tensor:
    """For each entry of `order` [n], how many earlier ones share its group; `groups` [N] is by position."""
    sorted_groups, by_group = groups[order].sort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(sorted_groups, sorted_groups)
    return torch.empty_like(ranks).index_copy_(0, by_group, ranks)


def min_max(values: Tensor) -> Tensor:
    """Values [N] rescaled to [0, 1]; constant values become 0."""
    span = values.max() - values.min()
    return (values - values.min()) / span if span > 0 else torch.zeros_like(values)
