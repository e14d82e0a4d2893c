"""Cutting a window of its own from each uint8 image [n, C, H, W], before any pixel becomes a float."""

import torch
from torch import Tensor

from alkit.kernels.tuning import compilable


def _rows(images: Tensor, ys: Tensor) -> Tensor:
    """Rows [n, h] of each image, as [n, h, W · C]. A stored row is contiguous, so this is a plain copy."""
    count, _, height, _ = images.shape
    first = torch.arange(count, device=images.device)[:, None] * height
    table = images.permute(0, 2, 3, 1).reshape(count * height, -1)
    return table.index_select(0, (first + ys).flatten()).view(*ys.shape, -1)


def _columns(rows: Tensor, xs: Tensor, channels: int) -> Tensor:
    """Columns [n, w] of `_rows`' result, as channels-last images [n, C, h, w]."""
    places = (xs[..., None] * channels + torch.arange(channels, device=rows.device)).flatten(1)
    return (
        rows.gather(2, places[:, None].expand(-1, rows.shape[1], -1)).unflatten(2, (-1, channels)).permute(0, 3, 1, 2)
    )


def nearest(images: Tensor, ys: Tensor, xs: Tensor) -> Tensor:
    """The pixels at whole positions ys [n, h] and xs [n, w], still uint8."""
    return _columns(_rows(images, ys), xs, images.shape[1])


@compilable
def bilinear(images: Tensor, ys: Tensor, xs: Tensor, dtype: torch.dtype) -> Tensor:
    """Values in [0, 1] at fractional positions ys [n, h] and xs [n, w]; the border continues outwards."""
    _, channels, height, width = images.shape
    above, below, down = _between(ys, height, dtype)
    left, right, across = _between(xs, width, dtype)
    rows = _rows(images, above).to(dtype).lerp_(_rows(images, below).to(dtype), down[..., None])
    return _columns(rows, left, channels).lerp_(_columns(rows, right, channels), across[:, None, None]).div_(255)


def _between(positions: Tensor, length: int, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
    """The pixel before each position, the one after it, and the latter's weight."""
    positions = positions.clamp(0, length - 1)
    before = positions.long()
    return before, (before + 1).clamp_max(length - 1), (positions - before).to(dtype)
