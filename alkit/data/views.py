"""Batched augmentation on the batch's device, with a random draw of its own for every image."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.data import colour
from alkit.options import Augmentation


@dataclass(frozen=True)
class Views:
    """Turns a store's uint8 images [n, C, side, side] into network input in [0, 1], `size` pixels wide."""

    size: int
    augment: Augmentation
    generator: torch.Generator | None = None

    def drawing_from(self, generator: torch.Generator) -> Self:
        return replace(self, generator=generator)

    def plain(self, batch: Tensor) -> Tensor:
        """The centre crop, as used for all scoring and testing."""
        start = round((batch.shape[-1] - self.size) / 2)
        return batch[..., start : start + self.size, start : start + self.size].float().div_(255)

    def weak(self, batch: Tensor) -> Tensor:
        """The augmentation of supervised training."""
        if self.augment.min_area < 1:
            return self._flip(self._crop(batch.float() / 255, self.augment.min_area, 1.0))
        images = self.plain(batch)
        if self.augment.pad:
            shifts = (self._uniform(batch, 2) * (2 * self.augment.pad + 1)).floor() - self.augment.pad
            matrices = torch.eye(2, 3, device=batch.device).repeat(len(batch), 1, 1)
            matrices[:, :, 2] = shifts * 2 / self.size
            images = self._warp(images, matrices, "nearest", "reflection")
        return self._flip(images)

    def contrastive(self, batch: Tensor, min_area: float, max_area: float = 1.0, turns: int = 0) -> Tensor:
        """A SimCLR view, turned by `turns` quarters after the flip. Grey images skip the colour steps."""
        images = self._flip(batch.float() / 255).rot90(turns, (2, 3))
        images = self._crop(images, min_area, max_area)
        jitter, grey, *strengths = self._uniform(batch, 6).T[..., None, None, None]
        bright, contrast, saturation, hue = ((2 * value - 1) * (jitter < 0.8) for value in strengths)
        images = colour.contrast(colour.brightness(images, 1 + 0.4 * bright), 1 + 0.4 * contrast)
        if images.shape[1] == 3:
            images = colour.hue(colour.saturation(images, (1 + 0.4 * saturation) * (grey >= 0.2)), 0.1 * hue)
        return images

    def strong(self, batch: Tensor) -> Tensor:
        """FreeMatch's view: weak, then three RandAugment operations, then cutout."""
        images = self.weak(batch)
        operations = len(colour.OPERATIONS) + 6  # Also five affine maps and the identity.
        for _ in range(3):
            choice, strength = self._uniform(batch, 2).T
            choice = (choice * operations).long()
            images = self._recolour(images, choice, strength)
            images = self._warp(images - 0.5, _affine(choice - len(colour.OPERATIONS), strength), "nearest") + 0.5
        side, x, y = self._uniform(batch, 3).T[..., None, None, None] * self.size
        pixels = torch.arange(self.size, device=batch.device) + 0.5
        return images.masked_fill(((pixels - x).abs() < side / 4) & ((pixels[:, None] - y).abs() < side / 4), 0.5)

    def _recolour(self, images: Tensor, choice: Tensor, strength: Tensor) -> Tensor:
        strength = strength.view(-1, 1, 1, 1)
        for number, operation in enumerate(colour.OPERATIONS):
            chosen = choice == number
            if images.device.type != "cpu":  # Picking rows would make the host wait for the device.
                images = torch.where(chosen.view(-1, 1, 1, 1), operation(images, strength), images)
            elif chosen.any():
                images[chosen] = operation(images[chosen], strength[chosen])
        return images

    def _uniform(self, batch: Tensor, columns: int) -> Tensor:
        return torch.rand(len(batch), columns, generator=self.generator, device=batch.device)

    def _flip(self, images: Tensor) -> Tensor:
        if not self.augment.flip:
            return images
        return torch.where(self._uniform(images, 1).view(-1, 1, 1, 1) < 0.5, images.flip(3), images)

    def _crop(self, images: Tensor, min_area: float, max_area: float) -> Tensor:
        """A random resized crop, with an aspect ratio between 3/4 and 4/3."""
        area, aspect, x, y = self._uniform(images, 4).T
        area = min_area + (max_area - min_area) * area
        stretch = torch.exp((aspect - 0.5) * math.log(4 / 3))
        width, height = (area.sqrt() * stretch).clamp_max(1), (area.sqrt() / stretch).clamp_max(1)
        zero = torch.zeros_like(width)
        entries = width, zero, (2 * x - 1) * (1 - width), zero, height, (2 * y - 1) * (1 - height)
        return self._warp(images, torch.stack(entries, 1).view(-1, 2, 3), "bilinear", "border")

    def _warp(self, images: Tensor, matrices: Tensor, mode: str, padding: str = "zeros") -> Tensor:
        # Sums instead of affine_grid's matrix product, which autocast would round to whole pixels.
        steps = (torch.arange(self.size, device=images.device) * 2 + 1) / self.size - 1
        across, down, shift = matrices[:, None, None].unbind(-1)
        grid = (across * steps[:, None] + shift) + down * steps[:, None, None]
        return F.grid_sample(images, grid, mode, padding, align_corners=False)


def _affine(choice: Tensor, strength: Tensor) -> Tensor:
    """Matrices [n, 2, 3]. Choices 0 to 4 rotate, shear in x and y, shift in x and y; others do nothing."""
    turn, shear_x, shear_y, shift_x, shift_y = ((2 * strength - 1) * (choice == kind) for kind in range(5))
    cos, sin = torch.cos(turn * math.pi / 6), torch.sin(turn * math.pi / 6)
    entries = cos, 0.3 * shear_x - sin, 0.6 * shift_x, 0.3 * shear_y + sin, cos, 0.6 * shift_y
    return torch.stack(entries, 1).view(-1, 2, 3)


class FeatureViews(Views):
    """On feature vectors, dropping values at random stands in for augmentation."""

    def plain(self, batch: Tensor) -> Tensor:
        return batch.float()

    def weak(self, batch: Tensor) -> Tensor:
        return self._drop(batch, self.augment.dropout)

    def strong(self, batch: Tensor) -> Tensor:
        return self._drop(batch, 0.5)

    def _drop(self, batch: Tensor, share: float) -> Tensor:
        return batch.float() * (self._uniform(batch, batch.shape[1]) >= share) / (1 - share)
