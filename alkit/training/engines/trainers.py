"""The user's Trainer options, and the fresh Trainer that each phase makes of them."""

import logging
import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.plugins.environments import ClusterEnvironment, LightningEnvironment
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins import TorchSyncBatchNorm
from lightning.pytorch.strategies import SingleDeviceStrategy

from alkit.errors import AlkitError
from alkit.training.engines.launch import as_list, cluster_environment
from alkit.training.engines.sync_norm import InPlaceSyncBatchNorm

# alkit decides these itself: phases have schedules of their own, and no validation loop.
OWNED = {
    *("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time", "fast_dev_run", "overfit_batches"),
    *("limit_train_batches", "limit_val_batches", "limit_test_batches", "limit_predict_batches"),
    *("val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps", "inference_mode"),
    *("enable_progress_bar", "enable_model_summary", "use_distributed_sampler", "barebones"),
    *("reload_dataloaders_every_n_epochs", "enable_autolog_hparams", "model_registry"),
}


def refuse_owned(options: Iterable[str]) -> None:
    if owned := sorted(OWNED.intersection(options)):
        raise AlkitError(f"trainer.{owned[0]} cannot be set. Schedules are set with --model.train.*.")


def make_trainer(
    options: dict[str, Any], loggers: list[Logger], device: torch.device, epochs: int, distributed: bool
) -> Trainer:
    """A Trainer for one phase, on this rank alone unless `distributed`."""
    # Callbacks and strategies keep state, which must not carry over into the next phase.
    options = {"enable_checkpointing": False} | deepcopy(options)
    if any(type(callback).__name__ == "ModelCheckpoint" for callback in as_list(options.get("callbacks"))):
        options["enable_checkpointing"] = True
    options |= {"plugins": _plugins(options, device, distributed), "sync_batchnorm": False}
    if not distributed:
        options |= {"strategy": SingleDeviceStrategy(device), "devices": 1, "num_nodes": 1}
    elif options.get("strategy", "auto") == "auto":
        options["strategy"] = "ddp"
    return Trainer(
        **options,
        logger=loggers or False,
        max_epochs=epochs,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )


def _plugins(options: dict[str, Any], device: torch.device, distributed: bool) -> list[Any]:
    given = as_list(options.get("plugins"))
    plugins = [p for p in given if not isinstance(p, ClusterEnvironment) and type(p) is not TorchSyncBatchNorm]
    if not distributed:
        return [*plugins, LightningEnvironment()]
    if device.type == "cuda" and (options.get("sync_batchnorm") or TorchSyncBatchNorm in map(type, given)):
        plugins.append(InPlaceSyncBatchNorm())
    if getattr(options.get("strategy"), "cluster_environment", None) is None:
        plugins += as_list(cluster_environment(options))
    return plugins


def hush_lightning() -> None:
    """A run makes dozens of Trainers, and each would repeat its banner and its tips."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (
        *(".*LeafSpec", "Grad strides do not match", "Experiment logs directory .* exists"),
        "`training_step` returned `None`",
    ):
        warnings.filterwarnings("ignore", message=message)
