"""Nearest neighbours and k-means in linear memory."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.kernels.blocks import by_rows, precise
from alkit.kernels.ranking import shuffled
from alkit.kernels.seeding import kmeans_pp
from alkit.moved import keep_old_names

EXACT_UP_TO = 16_384
_PROBES = 32


def most_similar(queries: Tensor, points: Tensor, k: int) -> Tensor:
    """For each query, the positions [Q, k] of the points with the largest inner product, best first."""
    return by_rows(lambda block: (block @ points.T).topk(k).indices, queries, width=len(points) // 4)


def highest_similarity(queries: Tensor, points: Tensor) -> Tensor:
    """For each query, its largest inner product [Q] with a point."""
    return by_rows(lambda block: (block @ points.T).amax(1), queries, width=len(points))


def nearest_centres(points: Tensor, centres: Tensor, k: int = 1) -> Tensor:
    """For each point [N, D], the positions [N, k] of its nearest centres [K, D], nearest first."""
    offsets = -0.5 * centres.square().sum(1)

    def nearest(block: Tensor) -> Tensor:
        closeness = torch.addmm(offsets, precise(block), centres.T)
        return closeness.max(1, keepdim=True).indices if k == 1 else closeness.topk(k).indices

    return by_rows(nearest, points, width=len(centres))


def kmeans(points: Tensor, clusters: int, generator: torch.Generator, steps: int = 10) -> Tensor:
    """Centres [clusters, D] by Lloyd's steps on a sample of at most 16,384 points, or 16 per cluster."""
    sample = precise(points[shuffled(len(points), generator, points.device)[: max(EXACT_UP_TO, 16 * clusters)]])
    centres = sample[kmeans_pp([sample], clusters, generator)]
    for _ in range(steps):
        cluster = nearest_centres(sample, centres)[:, 0]
        sizes = cluster.bincount(minlength=clusters)[:, None]
        centres = torch.where(sizes > 0, group_sums(sample, cluster, clusters) / sizes.clamp_min(1), centres)
    return centres


def group_sums(points: Tensor, groups: Tensor, count: int) -> Tensor:
    """Sums [count, D] in a fixed order; index_add would give other roundings each time on a GPU."""
    sizes = groups.bincount(minlength=count)
    return F.embedding_bag(groups.argsort(stable=True), points, sizes.cumsum(0) - sizes, mode="sum")


def nearest_neighbours(points: Tensor, k: int, generator: torch.Generator) -> Tensor:
    """The positions [N, k] of each unit-length point's nearest others, nearest first; k must be below N.

    Beyond EXACT_UP_TO points, each searches only the 32 nearest of 2√N k-means cells.
    """
    size = len(points)
    everyone = torch.arange(size, device=points.device)
    if size <= EXACT_UP_TO:

        def search(block: Tensor, own: Tensor) -> Tensor:
            return (block @ points.T).scatter_(1, own[:, None], -math.inf).topk(k).indices

        return by_rows(search, points, everyone, width=size // 4)

    cells = int(2 * math.sqrt(size))
    probes = nearest_centres(points, kmeans(points, cells, generator, steps=5), _PROBES).int()

    def by_cell(cell_of: Tensor) -> tuple[Tensor, ...]:
        return cell_of.argsort(stable=True).split(cell_of.bincount(minlength=cells).tolist())

    # A point that finds fewer than k others keeps itself in the remaining places.
    best, found = points.new_full((size, k), -2.0), everyone[:, None].repeat(1, k)
    for members, probing in zip(by_cell(probes[:, 0]), by_cell(probes.flatten())):
        if not len(members):
            continue
        inside = points[members]
        for queries in (probing // _PROBES).split(max(64, min(2048, (1 << 22) // len(members)))):
            similarity = points[queries] @ inside.T
            # Most probes hold nothing nearer than what a query has, and a maximum is far cheaper than a top-k.
            gains = similarity.amax(1) > best[queries, -1]
            queries, similarity = queries[gains], similarity[gains]
            values, places = similarity.topk(min(k + 1, len(members)), sorted=False)
            values.masked_fill_(members[places] == queries[:, None], -math.inf)
            best[queries], kept = torch.cat([best[queries], values], 1).topk(k)
            found[queries] = torch.cat([found[queries], members[places]], 1).gather(1, kept)
    return found


keep_old_names(__name__)
