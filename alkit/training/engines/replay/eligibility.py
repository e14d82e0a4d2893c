"""Which Trainer settings leave room for replay. A graph is one opaque step, so nothing may look inside it."""

from typing import Any

from lightning import Callback
from lightning.pytorch.callbacks import GradientAccumulationScheduler, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision, Precision
from lightning.pytorch.profilers import PassThroughProfiler

from alkit.training.engines.callbacks import overrides

_BATCH_HOOKS = (
    *("on_train_batch_start", "on_train_batch_end", "on_before_backward", "on_after_backward"),
    *("on_before_optimizer_step", "on_before_zero_grad"),
)


def why_not_replay(trainer: Any) -> str | None:
    """`trainer` is a Trainer, whose class declares few of its attributes."""
    for callback in trainer.callbacks:
        if _works_per_batch(callback):
            return f"the callback {type(callback).__name__} works batch by batch"
    reasons = {
        "16-mixed precision scales its loss outside the step; bf16-mixed does not": trainer.precision == "16-mixed",
        "a precision plugin takes part in each step": type(trainer.precision_plugin) not in (Precision, MixedPrecision),
        "gradients are accumulated over batches": trainer.accumulate_grad_batches > 1,
        "trainer.detect_anomaly reads every gradient": trainer._detect_anomaly,
        "the profiler times the parts of each step": not isinstance(trainer.profiler, PassThroughProfiler),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _works_per_batch(callback: Callback) -> bool:
    if isinstance(callback, GradientAccumulationScheduler):
        return True
    idle: type[Callback] = Callback  # The class whose batch hooks do nothing with these settings.
    if isinstance(callback, ModelCheckpoint) and not (callback._every_n_train_steps or callback._train_time_interval):
        idle = ModelCheckpoint
    elif isinstance(callback, LearningRateMonitor) and callback.logging_interval == "epoch":
        idle = LearningRateMonitor
    return any(overrides(callback, hook, idle) for hook in _BATCH_HOOKS)
