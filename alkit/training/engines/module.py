"""The LightningModule of eager training. Every phase is this module around another objective."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor
from torchmetrics import MeanMetric

from alkit.kernels.tuning import Tuning
from alkit.training.objective import Step
from alkit.training.optimizers import load_moments, make_optimizer
from alkit.training.phase import Phase


class PhaseModule(LightningModule):
    """Trains a phase from its checkpoint on, and is its own data loader."""

    def __init__(self, phase: Phase, first_step: int, tuning: Tuning | None = None) -> None:
        super().__init__()
        self.phase, self.first_step = phase, first_step
        self.objective, self.tuning = phase.objective, tuning or Tuning()
        self.advance: Callable[[int], None] = lambda steps: None
        # Looking for NaN at each update would make the host wait for the device.
        self.mean_loss = MeanMetric(nan_strategy="disable", sync_on_compute=phase.plan.world > 1)
        self.first_epoch, self._moments = self._resume()

    def _resume(self) -> tuple[int, dict[str, Any] | None]:
        return self.phase.resume()

    @property
    def epoch(self) -> int:
        return self.first_epoch + self.current_epoch

    def train_dataloader(self) -> "_Steps":
        return _Steps(self)

    def transfer_batch_to_device(self, batch: Step, device: torch.device, dataloader_idx: int) -> Step:
        return batch

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # A fused optimiser unscales 16-bit gradients itself, too late for Lightning to clip them.
        fused = not self.trainer.gradient_clip_val
        self.optimizer = make_optimizer(self.objective, self.phase.plan.schedule, fused)
        if self._moments:
            load_moments(self.optimizer, self._moments)
        return self.optimizer

    def on_train_start(self) -> None:
        # Lightning's handlers exit with status 0, or hang the other ranks. Dying at once loses nothing.
        if threading.current_thread() is threading.main_thread() and os.name == "posix":
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if getattr(self.trainer._accelerator_connector.cluster_environment, "auto_requeue", False):
                signal.signal(signal.SIGUSR1, signal.SIG_DFL)
            if self.trainer.received_sigterm:
                signal.raise_signal(signal.SIGTERM)

    def on_train_epoch_start(self) -> None:
        self.objective.before_epoch()
        self.objective.train()
        # For dropout. It has to be set here, since a DDP fit resets the global generator as it starts.
        seed = self.phase.dropout_seed(self.epoch)
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def training_step(self, step: Step) -> Tensor:
        self.phase.set_rate(self.optimizer, step)
        self._full_batch = self.phase.plan.is_full(step)
        with self.tuning.applied(self._full_batch):
            loss = self.objective.loss(step)
        self.mean_loss.update(loss.detach(), torch.ones_like(loss))
        return loss

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        with self.tuning.applied(self._full_batch):
            super().backward(loss, *args, **kwargs)

    def on_train_batch_end(self, outputs: Any, batch: Step, batch_idx: int) -> None:
        self.objective.after_step(batch)
        self.advance(1)

    def on_train_epoch_end(self) -> None:
        loss = float(self.mean_loss.compute())
        self.mean_loss.reset()
        self.phase.check(loss, self.epoch)
        self._log_epoch(loss)
        self.phase.save_epoch(self.epoch, self.optimizer)

    def _log_epoch(self, loss: float) -> None:
        if self.trainer.loggers or self.trainer.callbacks:  # type: ignore[attr-defined]
            # Each Trainer counts steps from zero; loggers get one count for the whole run.
            self.log_dict(self.phase.metrics(loss) | {"step": float(self.first_step + self.global_step)})


class _Steps:
    def __init__(self, module: PhaseModule) -> None:
        self.module = module

    def __len__(self) -> int:
        return len(self.module.phase.plan.sizes)

    def __iter__(self) -> Iterator[Step]:
        yield from self.module.phase.plan.epoch(self.module.epoch)
