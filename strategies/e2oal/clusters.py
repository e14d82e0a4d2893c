"""E²OAL's search for the number of clusters, which gives the labeled outliers classes of their own."""

from functools import cache

import torch
from torch import Tensor

from alkit.kernels import kmeans, nearest_centres

MOST = 1000


def quality(counts: Tensor) -> tuple[float, Tensor]:
    """From counts [C, K + 1] by cluster and label: the geometric mean of the labels' F1, and the outliers' clusters."""
    from scipy.optimize import linear_sum_assignment

    counts = counts.double().cpu()
    own = torch.from_numpy(linear_sum_assignment(counts.T.numpy(), maximize=True)[1])[:-1]
    others = torch.ones(len(counts), dtype=torch.bool).index_fill_(0, own, False)
    predicted = torch.cat([counts[own], counts[others].sum(0, keepdim=True)])
    f1 = (2 * predicted.diagonal() / (predicted.sum(0) + predicted.sum(1))).nan_to_num()
    return float(f1.log().mean().exp()), others


def cluster_targets(features: Tensor, targets: Tensor, classes: int, generator: torch.Generator) -> tuple[Tensor, int]:
    """Targets [L] in which each outlier has `classes` + its cluster, and the number C of outputs."""
    outlier, low, high = targets == classes, classes + 1, min(MOST, len(features.unique(dim=0)))
    if not outlier.any() or high < low:
        return targets, classes + bool(outlier.any())

    @cache
    def fit(count: int) -> tuple[float, Tensor]:
        centres = kmeans(features, count, generator)
        cells = nearest_centres(features, centres)[:, 0] * (classes + 1) + targets
        score, others = quality(cells.bincount(minlength=count * (classes + 1)).view(count, -1))
        return score, centres[others.to(centres.device)]

    while high - low > 2:
        third = (high - low) // 3
        low, high = (low + third, high) if fit(low + third)[0] < fit(high - third)[0] else (low, high - third)
    count = max(range(low, high + 1), key=lambda count: fit(count)[0])
    return torch.where(outlier, classes + nearest_centres(features, fit(count)[1])[:, 0], targets), count
