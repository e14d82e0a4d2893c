"""Working through large products block by block."""

from collections.abc import Callable

import torch
from torch import Tensor

BLOCK = 1 << 21
"""Entries of a block: large enough for a fast matrix product, small enough for the processor's cache."""


def by_rows(function: Callable[..., Tensor], *tensors: Tensor, width: int) -> Tensor:
    """`function(*tensors)`, computed in blocks of rows. `width`: the entries per row that it holds at once."""
    count = len(tensors[0])
    step = max(64, (BLOCK if tensors[0].device.type == "cpu" else BLOCK << 5) // max(width, 1))
    first = function(*(tensor[:step] for tensor in tensors))
    if count <= step:
        return first
    result = first.new_empty(count, *first.shape[1:])
    result[:step] = first
    for start in range(step, count, step):
        result[start : start + step] = function(*(tensor[start : start + step] for tensor in tensors))
    return result


def precise(tensor: Tensor) -> Tensor:
    """At least float32. Applied to blocks, it spares half-precision inputs a whole copy."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def squared_norms(points: Tensor) -> Tensor:
    return by_rows(lambda block: precise(block).square().sum(1), points, width=points.shape[1])
