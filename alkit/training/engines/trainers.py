"""The user's Trainer options, and the fresh Trainer that each phase makes of them."""

import logging
import os
import re
import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, ProgressBar
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.profilers import PassThroughProfiler, Profiler
from lightning.pytorch.strategies import SingleDeviceStrategy

from alkit.errors import AlkitError
from alkit.io import console
from alkit.training.engines.callbacks import check_callbacks, copies_for
from alkit.training.engines.launch import as_list, cluster_environment
from alkit.training.engines.sync_norm import InPlaceSyncBatchNorm
from alkit.training.phase import Phase

# alkit decides these itself: phases have schedules of their own, and no validation loop.
OWNED = {
    *("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time", "fast_dev_run", "overfit_batches"),
    *("limit_train_batches", "limit_val_batches", "limit_test_batches", "limit_predict_batches"),
    *("val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps", "inference_mode"),
    *("enable_progress_bar", "enable_model_summary", "use_distributed_sampler", "barebones"),
    *("reload_dataloaders_every_n_epochs", "enable_autolog_hparams", "model_registry"),
}
_WHY_OWNED = {
    "val_|test_|predict_|inference": "alkit tests and scores after each round, outside the Trainer",
    "progress_bar|model_summary": "alkit shows its own progress; add a ProgressBar or ModelSummary callback instead",
    "sampler|dataloaders": "alkit cuts the batches itself",
    "barebones|autolog|registry": "a run has many Trainers; its options and model are in the run folder",
    "": "each phase has a schedule of its own, which is set with --model.train.*",
}


def refuse_owned(options: Iterable[str]) -> None:
    if owned := sorted(OWNED.intersection(options)):
        reason = next(reason for pattern, reason in _WHY_OWNED.items() if re.search(pattern, owned[0]))
        raise AlkitError(f"trainer.{owned[0]} cannot be set: {reason}.")


def check_options(options: dict[str, Any]) -> None:
    """Refuse what no phase could honour."""
    callbacks = as_list(options.get("callbacks"))
    check_callbacks(callbacks)
    if options.get("enable_checkpointing") is False and _any(callbacks, Checkpoint):
        raise AlkitError("trainer.enable_checkpointing is false, but trainer.callbacks has a checkpoint. Drop one.")


def make_trainer(
    options: dict[str, Any], loggers: list[Logger], device: torch.device, phase: Phase | None = None, epochs: int = 1
) -> Trainer:
    """A Trainer for some epochs of one phase. Without a phase, it only shows what Lightning makes of the options."""
    distributed = phase is not None and phase.plan.world > 1
    callbacks = as_list(options.get("callbacks"))
    if options.get("enable_checkpointing") and not _any(callbacks, Checkpoint):
        callbacks.append(ModelCheckpoint())
    callbacks = copies_for(phase, callbacks) if phase else deepcopy(callbacks)
    # Strategies, plugins and profilers keep state too, which must not carry over into the next phase.
    options = deepcopy(options | {"callbacks": None})
    options |= {"plugins": _plugins(options, device, distributed), "sync_batchnorm": False}
    options |= {"callbacks": callbacks, "enable_checkpointing": _any(callbacks, Checkpoint)}
    if not distributed:
        options |= {"strategy": SingleDeviceStrategy(device), "devices": 1, "num_nodes": 1}
    elif options.get("strategy", "auto") == "auto":
        options["strategy"] = "ddp"
    trainer = Trainer(
        **options,
        logger=loggers or False,
        max_epochs=epochs,
        min_epochs=epochs if phase and phase.objective.needs_whole_schedule else None,
        enable_progress_bar=_any(callbacks, ProgressBar),
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    if phase and (profiler := profiler_of(trainer)):
        # Without a file name it would report through Lightning's log, once for each phase.
        profiler.dirpath = profiler.dirpath or os.path.join(trainer.default_root_dir, "profiles")
        profiler.filename = "-".join(filter(None, [profiler.filename, phase.file_name]))
    return trainer


def profiler_of(trainer: Any) -> Profiler | None:
    return None if isinstance(trainer.profiler, PassThroughProfiler) else trainer.profiler


def _any(callbacks: list[Callback], kind: type) -> bool:
    return any(isinstance(callback, kind) for callback in callbacks)


def _plugins(options: dict[str, Any], device: torch.device, distributed: bool) -> list[Any]:
    given = as_list(options.get("plugins"))
    plugins = [p for p in given if not isinstance(p, ClusterEnvironment) and type(p) is not TorchSyncBatchNorm]
    if not distributed:
        return [*plugins, LightningEnvironment()]
    if options.get("sync_batchnorm") or TorchSyncBatchNorm in map(type, given):
        if device.type == "cuda":
            plugins.append(InPlaceSyncBatchNorm())
        else:
            console.warn_once("Batch norm can be synchronised only on GPUs, so each rank keeps its own statistics.")
    if getattr(options.get("strategy"), "cluster_environment", None) is None:
        plugins += as_list(cluster_environment(options))
    return plugins


def hush_lightning() -> None:
    """A run makes dozens of Trainers, and each would repeat its banner and its tips."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    logging.getLogger("lightning.pytorch.callbacks").setLevel(logging.INFO)  # The user has asked for those.
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (
        *(".*LeafSpec", "Grad strides do not match", "Experiment logs directory .* exists"),
        *("`training_step` returned `None`", "Checkpoint directory .* exists"),
    ):
        warnings.filterwarnings("ignore", message=message)
