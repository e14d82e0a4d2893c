"""A datamodule only loads; alkit makes the split."""

from dataclasses import dataclass

import numpy as np

from alkit import OpenSetDataModule, Source, Subset


@dataclass(kw_only=True, eq=False)
class Stripes(OpenSetDataModule):
    """Noisy stripes at six angles, two of which matter."""

    count: int = 600
    """How many images to make."""

    default_inliers = ("0deg", "30deg")
    default_budget = 10
    flippable = False

    def load(self) -> Source:
        rng, labels = np.random.default_rng(0), np.arange(self.count) % 6
        angles, (y, x) = np.radians(30 * labels)[:, None, None], np.mgrid[:12, :12]
        waves = np.sin(x * np.cos(angles) + y * np.sin(angles) + rng.uniform(0, 7, angles.shape))
        images = (0.5 + 0.2 * waves + rng.normal(0, 0.2, waves.shape)).clip(0, 1)
        return Source([f"{30 * step}deg" for step in range(6)], Subset(images, labels))
