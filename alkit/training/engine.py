"""Fitting an objective and running a network over images, in plain PyTorch.

This is all that `alkit.select` and the heads on frozen features need. Runs use the Lightning subclass.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from alkit import console
from alkit.data.store import Store
from alkit.errors import AlkitError
from alkit.training.feed import Feed, read_ahead
from alkit.training.objective import Objective, Step
from alkit.training.optimizers import learning_rate, make_optimizer
from alkit.training.ranks import Ranks


@dataclass
class Phase:
    objective: Objective
    feed: Feed
    name: str
    tags: dict[str, int] = field(default_factory=dict)
    """Logged with the loss: the round and the member."""
    checkpoint: Path | None = None
    """Where to save after every epoch, and to resume from."""

    @property
    def title(self) -> str:
        return ", ".join([self.name, *(f"{tag} {value}" for tag, value in self.tags.items())])

    def set_rate(self, optimizer: torch.optim.Optimizer, step: Step) -> None:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(self.feed.schedule, step.index, step.total, len(self.feed.sizes))

    def check(self, loss: float, epoch: int) -> None:
        if not math.isfinite(loss):
            raise AlkitError(
                f"The loss became {loss} in epoch {epoch + 1} of: {self.title}. The usual cause is too high a "
                f"learning rate (it is {self.feed.schedule.lr:g}), or 16-bit precision. Finished rounds are kept."
            )


class Engine:
    def __init__(self, device: torch.device | None = None, ranks: Ranks | None = None) -> None:
        self.device = device or torch.device("cpu")
        self.ranks = ranks or Ranks()

    def fit(self, phase: Phase) -> None:
        objective = phase.objective.to(self.device)
        optimizer = make_optimizer(objective, phase.feed.schedule)
        for epoch in range(phase.feed.epochs):
            objective.before_epoch()
            objective.train()
            total = torch.zeros((), device=self.device)
            for step in phase.feed.epoch(epoch):
                phase.set_rate(optimizer, step)
                optimizer.zero_grad()
                with torch.enable_grad():
                    loss = objective.loss(step)
                    loss.backward()
                optimizer.step()
                objective.after_step(step)
                total += loss.detach()
            phase.check(float(total), epoch)

    @contextmanager
    def precision(self) -> Iterator[None]:
        """The arithmetic that networks run in."""
        yield

    def map(
        self,
        function: Callable[[Tensor], Sequence[Tensor]],
        store: Store,
        rows: Tensor,
        title: str = "scoring",
    ) -> list[Tensor]:
        """Apply a function to each row exactly once, over all ranks, and give every rank all results.

        Ranks take whole batches, so their number changes no result.
        """
        batches = rows.split(self._batch_size(store))
        share = math.ceil(len(batches) / self.ranks.world)
        mine = batches[self.ranks.rank * share :][:share]
        count = sum(map(len, mine))
        results: list[Tensor] = []
        done = 0
        inputs: Iterator[Tensor] = (store.take(batch) for batch in mine)
        with torch.no_grad(), self.precision(), console.progress(title, count) as advance:
            for batch in inputs if store.resident else read_ahead(inputs):
                outputs = function(batch)
                # Filling one tensor, rather than joining many, keeps the heap from fragmenting.
                results = results or [
                    out.new_empty(count, *out.shape[1:], dtype=torch.float32 if out.is_floating_point() else None)
                    for out in outputs
                ]
                for result, output in zip(results, outputs):
                    result[done : done + len(batch)] = output
                done += len(batch)
                advance(len(batch))
        if self.ranks.world == 1:
            return results
        shares = [part for part in self.ranks.gather([result.cpu() for result in results]) if part]
        return [torch.cat(parts).to(self.device) for parts in zip(*shares)]

    def _batch_size(self, store: Store) -> int:
        if store.content.ndim == 2:
            return 2048
        # A CPU is fastest while a batch's activations stay in its cache.
        pixels = 1 << 16 if self.device.type == "cpu" else 1 << 23
        return min(2048, max(8, pixels // store.content.shape[1] ** 2))
