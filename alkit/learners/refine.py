"""Refining frozen features with the pool's neighbour graph. It uses no labels, so it is done once and cached."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.config import seeds
from alkit.data.store import Store
from alkit.io import tensor_files
from alkit.io.files import cache_folder, digest
from alkit.io.locks import waiting_lock
from alkit.io.shared_work import shared_work
from alkit.kernels.neighbours import nearest_neighbours

NEIGHBOURS = 10
WHITENING_FLOOR = 0.3
"""This share of the mean scatter is added to each direction's, so that whitening does not blow up the faintest."""
MAP_RIDGE = 0.1
"""Pulls the map that predicts an image's neighbours towards the identity, where the pool is too small to say."""


@dataclass
class Refined:
    centre: Tensor
    transform: Tensor
    """[D, D]. `refine` applies both to a new image, which needs no neighbours."""
    table: Tensor
    """[N, D]: the store's rows, refined and also averaged with their neighbours."""


def refine(features: Tensor, centre: Tensor, transform: Tensor) -> Tensor:
    return F.normalize(F.normalize(features - centre) @ transform)


def refined(store: Store, centre: Tensor, transform: Tensor | None = None) -> Refined:
    """A store's refinement. The `transform` is estimated from it, unless it is given."""
    points = store.content.to(centre.device, torch.float32, copy=True).sub_(centre)
    F.normalize(points, out=points)
    graph = _graph(points, store.fingerprint) if store.leaders is None else _graph_of_bursts(points, store)
    transform = _fit_transform(points, graph) if transform is None else transform
    # In place, since a second table would be the peak of a large run's memory.
    for columns in points.split(32, 1):
        columns += F.embedding_bag(graph, columns.contiguous(), mode="mean")
    for block in points.split(8192):
        block.copy_(F.normalize(block @ transform))
    return Refined(centre, transform, points)


def _fit_transform(points: Tensor, graph: Tensor) -> Tensor:
    """Shrink the directions in which neighbours differ, and keep those that they share."""
    size, dim = points.shape
    total, cross, scatter = torch.zeros(3, dim, dim, dtype=torch.float64, device=points.device)
    for block, rows in zip(points.split(8192), graph.split(8192)):
        near = F.embedding_bag(rows, points, mode="mean")
        total += block.T @ block
        cross += block.T @ near
        scatter += (block - near).T @ (block - near)
    identity = torch.eye(dim, dtype=torch.float64, device=points.device)
    # Whiten by the scatter around the neighbours' mean, after the linear map that best predicts that mean.
    spread, axes = torch.linalg.eigh(scatter / size)
    whiten = axes * (spread + WHITENING_FLOOR * spread.mean() + 1e-12).rsqrt()
    towards_neighbours = torch.linalg.solve(total + MAP_RIDGE * identity, cross + MAP_RIDGE * identity)
    return ((identity + towards_neighbours) @ whiten).float()


def _graph_of_bursts(points: Tensor, store: Store) -> Tensor:
    """Every frame gets the neighbours of its burst among the other bursts. Its siblings would tell nothing new."""
    assert store.leaders is not None
    firsts, burst_of = store.leaders.to(points.device).unique(return_inverse=True)
    return firsts[_graph(points[firsts], digest(store.fingerprint, firsts.tolist()))][burst_of]


def _graph(points: Tensor, fingerprint: str) -> Tensor:
    """In a small pool the ten nearest images would mostly be of other classes, so it uses fewer."""
    count = min(NEIGHBOURS, len(points) // 100)
    if not count:
        return torch.arange(len(points), device=points.device)[:, None]
    path = cache_folder("neighbours") / f"{digest(fingerprint, count)}.pt"
    with shared_work(path) as building, waiting_lock(path.with_suffix(".lock"), "finding the same neighbours"):
        graph = tensor_files.load_if_whole(path)
        if graph is None:
            with building():
                graph = nearest_neighbours(points, count, seeds.generator("neighbours")).int().cpu()
            tensor_files.save(path, graph)
    return graph.to(points.device)
