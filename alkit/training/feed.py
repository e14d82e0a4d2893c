"""Cutting streams of images into steps. All ranks shuffle alike, and each takes its part of a batch."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor

from alkit import seeds
from alkit.data.store import Store, send
from alkit.data.views import Views
from alkit.options import Schedule
from alkit.training.objective import Batch, Step

T = TypeVar("T")


@dataclass
class Stream:
    """Images to train on. `View.stream` makes one."""

    rows: Tensor
    targets: Tensor | None = None
    weights: Tensor | None = None
    ratio: int = 1
    """Images per step, as a multiple of the first stream's."""


@dataclass
class Feed:
    """An epoch is one pass over the first stream; the others are reshuffled and cycled as needed."""

    streams: list[Stream]
    schedule: Schedule
    store: Store
    views: Views
    seed: int
    rank: int = 0
    world: int = 1

    def __post_init__(self) -> None:
        count = len(self.streams[0].rows)
        full, rest = divmod(count, self.schedule.batch_size)
        self.sizes = [self.schedule.batch_size] * full + [rest] * bool(rest)
        if rest == 1 and full:  # A batch of one would break batch norm.
            self.sizes[-2:] = [self.schedule.batch_size + 1]
        self.epochs = max(self.schedule.epochs, math.ceil(self.schedule.min_steps / len(self.sizes)))
        self.total = self.epochs * len(self.sizes)

    def epoch(self, number: int) -> Iterator[Step]:
        steps = self._steps(number)
        return steps if self.store.resident else read_ahead(steps)

    def _steps(self, epoch: int) -> Iterator[Step]:
        shuffle = seeds.generator(self.seed, epoch)
        views = self.views.drawing_from(seeds.generator(self.seed, epoch, self.rank, device=self.store.device))
        batches = [self._batches(stream, shuffle) for stream in self.streams]
        for number, parts in enumerate(zip(*batches), epoch * len(self.sizes)):
            yield Step(list(parts), views, number, self.total, self.world)

    def _batches(self, stream: Stream, shuffle: torch.Generator) -> Iterator[Batch]:
        sizes = [size * stream.ratio for size in self.sizes]
        count, needed = len(stream.rows), sum(sizes)
        order = torch.cat([torch.randperm(count, generator=shuffle) for _ in range(math.ceil(needed / count))])

        # Every rank gets as many images as the others, and at least two, by repeats that weigh nothing.
        slots, real, lengths = [], [], []
        for batch in order[:needed].split(sizes):
            lengths.append(max(2, math.ceil(len(batch) / self.world)))
            mine = torch.arange(lengths[-1]) * self.world + self.rank
            slots.append(batch[mine % len(batch)])
            real.append(mine < len(batch))
        positions, weights = torch.cat(slots), torch.cat(real).float()
        if stream.weights is not None:
            weights *= stream.weights.cpu()[positions]
        targets = torch.zeros_like(positions) if stream.targets is None else stream.targets.cpu()[positions]

        rows = send(stream.rows[positions], self.store.content.device).split(lengths)
        columns = [send(column, self.store.device).split(lengths) for column in (targets, weights, positions)]
        for size, part, *rest in zip(sizes, rows, *columns):
            yield Batch(self.store.take(part), rest[0], rest[1], rest[2], size / self.world)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Fetch each item in a thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
