"""Colour operations on images [n, C, H, W] in [0, 1], with a strength [n, 1, 1, 1] for each image.

torchvision's take one strength for the whole batch.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def _blend(base: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return torch.addcmul(base * (1 - factor), images, factor).clamp_(0, 1)


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp_(0, 1)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(_grey(images).mean((1, 2, 3), keepdim=True), images, factor)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(_grey(images), images, factor)


def hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate colours about the grey axis, which is close to an HSV shift and far cheaper."""
    cos, sin = torch.cos(2 * math.pi * turns), torch.sin(2 * math.pi * turns)
    across = (images.roll(1, 1) - images.roll(-1, 1)) * (sin / math.sqrt(3))
    return (images * cos + across + images.mean(1, keepdim=True) * (1 - cos)).clamp_(0, 1)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    smooth = images.clone()
    smooth[..., 1:-1, 1:-1] = (9 * F.avg_pool2d(images, 3, 1) + 4 * images[..., 1:-1, 1:-1]) / 13
    return _blend(smooth, images, factor)


def autocontrast(images: Tensor) -> Tensor:
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    return torch.where(high > low, (images - low) / (high - low).clamp_min(1e-6), images)


def equalise(images: Tensor) -> Tensor:
    levels = (images * 255).round().long().flatten(2)
    counts = images.new_zeros(*levels.shape[:2], 256).scatter_add_(2, levels, images.new_ones(levels.shape))
    rank = counts.cumsum(2).gather(2, levels).view(images.shape)
    return autocontrast(torch.where(rank.amin((2, 3), keepdim=True) < levels.shape[2], rank, images))


def posterise(images: Tensor, bits: Tensor) -> Tensor:
    step = torch.exp2(8 - bits)
    return ((images * 255).round() / step).floor() * step / 255


def solarise(images: Tensor, threshold: Tensor) -> Tensor:
    return torch.where(images >= threshold, 1 - images, images)


# RandAugment's colour operations, each for a uniform strength in [0, 1).
OPERATIONS: list[Callable[[Tensor, Tensor], Tensor]] = [
    lambda images, strength: autocontrast(images),
    lambda images, strength: equalise(images),
    lambda images, strength: brightness(images, 0.05 + 0.9 * strength),
    lambda images, strength: saturation(images, 0.05 + 0.9 * strength),
    lambda images, strength: contrast(images, 0.05 + 0.9 * strength),
    lambda images, strength: sharpness(images, 0.05 + 0.9 * strength),
    lambda images, strength: posterise(images, (4 + 5 * strength).floor()),
    lambda images, strength: solarise(images, strength * 256 / 255),
]
