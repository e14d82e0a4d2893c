"""FINCH clustering (Sarfraz, Sharma and Stiefelhagen, CVPR 2019) in linear memory.

The finch-clust package builds N × N matrices, or needs further libraries to avoid them.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.kernels import group_sums, nearest_neighbours


def means(points: Tensor, cluster: Tensor) -> Tensor:
    sizes = cluster.bincount()
    return group_sums(points, cluster, len(sizes)) / sizes[:, None]


def levels(points: Tensor, generator: torch.Generator) -> Iterator[Tensor]:
    """Each point's cluster, from the finest level to a single cluster."""
    from scipy.sparse import coo_array  # Every command with options imports all strategies.
    from scipy.sparse.csgraph import connected_components

    cluster = torch.arange(len(points), device=points.device)
    if len(points) == 1:
        yield cluster
    while (count := int(cluster.max()) + 1) > 1:
        nearest = nearest_neighbours(F.normalize(means(points, cluster)), 1, generator)[:, 0].cpu().numpy()
        links = coo_array(([1] * count, (range(count), nearest)), shape=(count, count))
        cluster = torch.from_numpy(connected_components(links, directed=False)[1]).to(cluster)[cluster]
        yield cluster


def exactly(points: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """`count` clusters; fewer only if the finest level has fewer."""
    found = list(levels(points, generator))
    cluster = next((level for level in reversed(found) if level.max() + 1 >= count), found[0])
    while (size := int(cluster.max()) + 1) > count:
        centres = F.normalize(means(points, cluster))
        kept, merged = divmod(int((centres @ centres.T).fill_diagonal_(-2).argmax()), size)
        cluster = cluster.masked_fill(cluster == merged, kept).unique(return_inverse=True)[1]
    return cluster
