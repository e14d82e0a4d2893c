"""Cutting streams of images into steps. All ranks shuffle alike, and each takes its part of a batch."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from alkit.config import seeds
from alkit.config.options import Schedule
from alkit.data.augmenter import Augmenter
from alkit.data.store import Store, send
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
class BatchPlan:
    """An epoch is one pass over the first stream; the others are reshuffled and cycled as needed."""

    streams: list[Stream]
    schedule: Schedule
    store: Store
    views: Augmenter
    seed: int
    rank: int = 0
    world: int = 1

    def __post_init__(self) -> None:
        count = len(self.streams[0].rows)
        self.sizes, self.total = self.schedule.batch_sizes(count), self.schedule.steps(count)
        self.epochs = self.total // len(self.sizes)

    def epoch(self, number: int, generator: torch.Generator | None = None) -> Iterator[Step]:
        """The steps of an epoch. `generator` is seeded for it and augments; by default a new one does."""
        steps = self.steps(number, generator)
        return steps if self.store.resident else read_ahead(steps)

    def steps(self, epoch: int, generator: torch.Generator | None = None, start: int = 0) -> Iterator[Step]:
        """As `epoch`, from its step `start` on, and read only when they are asked for."""
        shuffle, draws = seeds.generator(self.seed, epoch), generator or torch.Generator(self.store.device)
        views = self.views.drawing_from(draws.manual_seed(seeds.derive(self.seed, epoch, self.rank)))
        batches = [self._batches(stream, shuffle, start) for stream in self.streams]
        numbered = enumerate(zip(*batches), epoch * len(self.sizes) + start)
        return (Step(list(parts), views, number, self.total, self.world) for number, parts in numbered)

    def is_full(self, step: Step) -> bool:
        """Whether a step has the schedule's batch size, which unlike a last batch's is the same in every round."""
        return self.sizes[step.index % len(self.sizes)] == self.schedule.batch_size

    @property
    def images(self) -> int:
        """How many the whole phase reads."""
        return self.epochs * sum(self.sizes) * sum(stream.ratio for stream in self.streams)

    def _batches(self, stream: Stream, shuffle: torch.Generator, start: int) -> Iterator[Batch]:
        sizes = torch.tensor(self.sizes) * stream.ratio
        count, needed = len(stream.rows), int(sizes.sum())
        order = torch.cat([torch.randperm(count, generator=shuffle) for _ in range(math.ceil(needed / count))])

        # Every rank gets as many images as the others, and at least two, by repeats that weigh nothing.
        lengths = (-(-sizes // self.world)).clamp_min(2)
        batch = torch.repeat_interleave(lengths)
        mine = (torch.arange(len(batch)) - (lengths.cumsum(0) - lengths)[batch]) * self.world + self.rank
        positions = order[(sizes.cumsum(0) - sizes)[batch] + mine % sizes[batch]]
        weights = (mine < sizes[batch]).float()
        if stream.weights is not None:
            weights *= stream.weights.cpu()[positions]
        targets = torch.full_like(positions, -1) if stream.targets is None else stream.targets.cpu()[positions]

        rows = send(stream.rows[positions], self.store.content.device)
        targets, weights, positions = (send(column, self.store.device) for column in (targets, weights, positions))
        for size, length, end in zip(*(part[start:].tolist() for part in (sizes, lengths, lengths.cumsum(0)))):
            part, padding = slice(end - length, end), length - len(range(self.rank, size, self.world))
            inputs = self.store.take(rows[part])
            yield Batch(inputs, targets[part], weights[part], positions[part], size / self.world, padding)


def read_ahead(items: Iterator[T]) -> Iterator[T]:
    """Fetch each item in a thread while the one before it is in use."""
    # A thread starts on the default CUDA stream, and its copies would then race with this one's work.
    follow = partial(torch.cuda.set_stream, torch.cuda.current_stream()) if torch.cuda.is_initialized() else None
    with ThreadPoolExecutor(1, initializer=follow) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
