"""The LightningModule of replayed phases. One of its steps is a step of every member."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from alkit.training.engines.module import PhaseModule
from alkit.training.engines.replay.member import Replay


class ReplayModule(PhaseModule):
    """To callbacks and loggers it is the first member's module. The others' losses are kept for afterwards."""

    def __init__(self, replays: Sequence[Replay], first_step: int) -> None:
        self.replays = replays
        super().__init__(replays[0].phase, first_step)
        self.losses: list[list[float]] = [[] for _ in replays]
        """Each member's mean loss in each epoch."""

    def _resume(self) -> tuple[int, dict[str, Any] | None]:
        return self.replays[0].first_epoch, None

    def train_dataloader(self) -> Any:
        return range(len(self.phase.plan.sizes))  # Each member reads its batches itself, on its own stream.

    def configure_optimizers(self) -> torch.optim.Optimizer:
        self.optimizer = self.replays[0].optimizer
        return self.optimizer

    def on_train_epoch_start(self) -> None:
        disturbed = bool(self.trainer.callbacks)  # type: ignore[attr-defined]
        self._steps = [replay.begin_epoch(self.epoch, disturbed) for replay in self.replays]
        self.replays[0].lane.wait()

    def training_step(self, step: Any) -> Any:
        with torch.autocast(self.device.type, enabled=False):  # A replay enters it for the loss alone.
            for replay, steps in zip(self.replays, self._steps):
                replay.train_on(steps)

    def optimizer_step(
        self, epoch: int, batch_idx: int, optimizer: Any, closure: Callable[[], Any] | None = None
    ) -> None:
        """The graph holds the backward pass and the optimiser's step. Lightning only counts it."""
        assert closure is not None
        closure()

    def optimizer_zero_grad(self, epoch: int, batch_idx: int, optimizer: Any) -> None:
        """The graph overwrites its gradients."""

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.advance(len(self.replays))
        if batch_idx + 1 == len(self.phase.plan.sizes):  # Callbacks are about to read the weights.
            self.replays[0].lane.wait()

    def on_train_epoch_end(self) -> None:
        for replay, losses in zip(self.replays, self.losses):
            losses.append(replay.epoch_loss)
            replay.phase.check(losses[-1], self.epoch)
            replay.phase.save_epoch(self.epoch, replay.optimizer)
        self._log_epoch(self.losses[0][-1])
