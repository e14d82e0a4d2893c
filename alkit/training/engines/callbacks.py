"""The user's callbacks: which of them can work across a run's many phases, and each phase's copies."""

from copy import deepcopy
from typing import Any

from lightning import Callback
from lightning.pytorch import callbacks as stock

from alkit.errors import AlkitError
from alkit.training.phase import Phase

_TUNES = "it would overrule the schedule; set --model.train.lr and --model.train.batch_size"
_REFUSED = {
    stock.BatchSizeFinder: _TUNES,
    stock.LearningRateFinder: _TUNES,
    stock.StochasticWeightAveraging: "it needs a rate scheduler and a loader of its own; try EMAWeightAveraging",
    stock.BaseFinetuning: "it adds parameter groups with rates of their own, and a phase has one rate",
    stock.BasePredictionWriter: "alkit scores without Trainer.predict; use `alkit predict`",
    stock.ModelPruning: "torch's pruning fails on channels-last weights; prune the exported model instead",
    stock.Timer: "each phase would start it again; end the job instead, since the same command continues it",
}
_OTHER_LOOPS = ("on_validation", "on_sanity", "on_test", "on_predict")
_NO_VALIDATION = "alkit has no validation loop, because labels are too few to hold out"
_LOGGED = "A phase logs 'loss', and 'loss/NAME' such as 'loss/supervised'."


def check_callbacks(callbacks: list[Callback]) -> None:
    """Refuse a callback that would fail, or never be called."""
    for callback in callbacks:
        if reason := _why_not(callback):
            raise AlkitError(f"The callback {type(callback).__name__} cannot be used: {reason}.")


def _why_not(callback: Callback) -> str | None:
    if reason := next((reason for kind, reason in _REFUSED.items() if isinstance(callback, kind)), None):
        return reason
    hooks = [name for name in vars(Callback) if name.startswith("on_") and overrides(callback, name)]
    if hooks and all(name.startswith(_OTHER_LOOPS) for name in hooks):
        return f"it has only the hook(s) {', '.join(hooks)}, and alkit runs only the training loop"
    if (_monitor(callback) or "").startswith("val"):
        return f"it monitors '{_monitor(callback)}', but {_NO_VALIDATION}. {_LOGGED[:-1]}"
    if False in (getattr(callback, f"_{verb}_on_train_epoch_end", None) for verb in ("check", "save")):
        return f"it waits for the end of validation, but {_NO_VALIDATION}"
    return None


def overrides(callback: Callback, hook: str, base: type[Callback] = Callback) -> bool:
    # Through the instance, since a LambdaCallback sets its hooks there.
    return getattr(getattr(callback, hook), "__func__", None) is not getattr(base, hook)


def _monitor(callback: Callback) -> str | None:
    return callback.monitor if isinstance(callback, stock.EarlyStopping | stock.ModelCheckpoint) else None


def phases_watched(callbacks: list[Callback]) -> set[str]:
    """The names of the phases whose own loss some callback monitors."""
    return {name for callback in callbacks if (name := _only_phase(callback))}


def _only_phase(callback: Callback) -> str | None:
    monitor = _monitor(callback) or ""
    return monitor.removeprefix("loss/") if monitor.startswith("loss/") else None


def copies_for(phase: Phase, callbacks: list[Callback]) -> list[Callback]:
    """Fresh copies, since callbacks keep state. One that monitors another phase's loss sits this one out."""
    copies = deepcopy([callback for callback in callbacks if _only_phase(callback) in (None, phase.name)])
    for copy in copies:
        if isinstance(copy, stock.ModelCheckpoint):
            copy.filename = _named(phase, copy.filename or copy.CHECKPOINT_JOIN_CHAR.join(["{epoch}", "{step}"]))
            copy.CHECKPOINT_NAME_LAST = _named(phase, copy.CHECKPOINT_NAME_LAST)
        elif isinstance(copy, stock.OnExceptionCheckpoint):
            copy.filename = _named(phase, copy.filename)
    return copies


def _named(phase: Phase, name: str) -> str:
    return f"{phase.file_name}-{name}"


def check_monitors(trainer: Any) -> None:
    """After an epoch. Lightning would end in a traceback, or never save."""
    for callback in trainer.callbacks:
        monitor = _monitor(callback)
        if monitor and monitor not in trainer.callback_metrics and getattr(callback, "strict", True):
            raise AlkitError(f"{type(callback).__name__} monitors '{monitor}', which nothing logs. {_LOGGED}")
