"""Running phases under the user's Trainer options, on one device or with DDP."""

import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from lightning import Fabric, Trainer
from lightning.fabric.strategies.ddp import DDPStrategy as FabricDDP
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.loggers import CSVLogger, Logger
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from alkit import console
from alkit.data.folders import cores
from alkit.errors import AlkitError
from alkit.models.network import Encoder
from alkit.training.engine import Engine, Phase
from alkit.training.module import PhaseModule
from alkit.training.ranks import PATIENCE, Ranks

# alkit decides these itself: phases have schedules of their own, and no validation loop.
OWNED = {
    *("max_epochs", "min_epochs", "max_steps", "min_steps", "max_time", "fast_dev_run", "overfit_batches"),
    *("limit_train_batches", "limit_val_batches", "limit_test_batches", "limit_predict_batches"),
    *("val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps", "inference_mode"),
    *("enable_progress_bar", "enable_model_summary", "use_distributed_sampler", "barebones"),
    *("reload_dataloaders_every_n_epochs", "enable_autolog_hparams", "model_registry"),
}
_AUTOCAST = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def refuse_owned(options: Iterable[str]) -> None:
    if owned := sorted(OWNED.intersection(options)):
        raise AlkitError(f"trainer.{owned[0]} cannot be set. Schedules are set with --model.train.*.")


class LightningEngine(Engine):
    """Starts the job's other ranks, if any, and makes a fresh Trainer for each phase."""

    def __init__(self, options: dict[str, Any], compile: bool = False, tf32: bool = False) -> None:
        _hush_lightning()
        refuse_owned(options)
        self.options = {name: value for name, value in options.items() if value is not None}
        self.compile, self.tf32 = compile, tf32
        self.steps = 0
        logger = self.options.pop("logger", False)
        self._default_logger = logger is True
        self.loggers: list[Logger] = (
            [logger] if isinstance(logger, Logger) else [] if logger is True else list(logger or [])
        )
        try:
            super().__init__(*self._launch())
            precision = self._trainer(1, distributed=False).precision
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise AlkitError(f"The --trainer options do not work here: {error}") from error
        if precision != "32-true" and precision not in _AUTOCAST:
            raise AlkitError(f"trainer.precision must be 32-true, bf16-mixed or 16-mixed, got {precision}.")
        self._autocast = _AUTOCAST.get(precision)
        console.set_quiet(self.ranks.rank > 0)

    def _launch(self) -> tuple[torch.device, Ranks]:
        strategy = self.options.get("strategy", "auto")
        if type(strategy) is not DDPStrategy and strategy not in (
            "auto",
            "ddp",
            "ddp_find_unused_parameters_true",
        ):
            raise ValueError(f"trainer.strategy must be auto or ddp, got {strategy}.")
        hardware = {
            name: self.options[name] for name in ("accelerator", "devices", "num_nodes") if name in self.options
        }
        fabric = Fabric(**hardware, strategy="auto" if strategy == "auto" else "ddp")
        if not isinstance(fabric.strategy, FabricDDP):
            if max(int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "SLURM_STEP_NUM_TASKS")) > 1:
                raise ValueError("several processes were started; add --trainer.strategy ddp and --trainer.devices.")
            return fabric.device, Ranks()
        if not dist.is_initialized():
            if "OMP_NUM_THREADS" not in os.environ and "SLURM_JOB_ID" not in os.environ:
                threads = max(1, cores() // fabric.strategy.num_processes)
                os.environ["OMP_NUM_THREADS"] = str(threads)
                torch.set_num_threads(threads)
            # Before the first Trainer, so that ranks can talk between phases; the Trainers reuse the group.
            fabric = Fabric(**hardware, strategy=FabricDDP(timeout=PATIENCE))
            fabric.launch()
            fabric.accelerator.setup_device(fabric.device)
        return fabric.device, _all_ranks()

    def write_to(self, folder: Path) -> None:
        """Keep Lightning's own output in the run folder."""
        self.options.setdefault("default_root_dir", str(folder))
        if self._default_logger:
            self.loggers = [CSVLogger(folder, "logs")]

    def _trainer(self, epochs: int, distributed: bool) -> Trainer:
        # Callbacks and strategies keep state, which must not carry over into the next phase.
        options: dict[str, Any] = {"enable_checkpointing": False} | deepcopy(self.options)
        callbacks = options.get("callbacks", [])
        callbacks = callbacks if isinstance(callbacks, list) else [callbacks]
        if any(type(callback).__name__ == "ModelCheckpoint" for callback in callbacks):
            options["enable_checkpointing"] = True
        if not distributed:
            options |= {"strategy": SingleDeviceStrategy(self.device), "devices": 1, "num_nodes": 1}
        elif options.get("strategy", "auto") == "auto":
            options["strategy"] = "ddp"
        if not distributed or self.device.type != "cuda":
            options["sync_batchnorm"] = False
        return Trainer(
            **options,
            logger=self.loggers or False,
            max_epochs=epochs,
            enable_progress_bar=False,
            enable_model_summary=False,
            use_distributed_sampler=False,
        )

    def fit(self, phase: Phase) -> None:
        module = PhaseModule(phase, self.steps)
        feed = phase.feed
        if module.first_epoch < feed.epochs:
            if self.compile:
                for part in phase.objective.modules():
                    if isinstance(part, Encoder):
                        part.compile()
            trainer = self._trainer(feed.epochs - module.first_epoch, distributed=feed.world > 1)
            done = module.first_epoch * len(feed.sizes)
            with self._matmul(), console.progress(phase.title, feed.total, done) as module.advance:
                trainer.fit(module)
            self.steps += trainer.global_step
        phase.objective.zero_grad()
        phase.objective.to(self.device)

    def log(self, metrics: dict[str, float]) -> None:
        for logger in self.loggers:
            logger.log_metrics(metrics, self.steps)
            logger.save()

    @contextmanager
    def precision(self) -> Iterator[None]:
        with self._matmul(), torch.autocast(self.device.type, self._autocast, enabled=bool(self._autocast)):
            yield

    @contextmanager
    def _matmul(self) -> Iterator[None]:
        """TF32 for networks only: selection keeps full precision."""
        with ExitStack() as stack:
            if self.tf32 and self.device.type == "cuda":
                stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
                torch.set_float32_matmul_precision("high")
            yield


@cache
def _all_ranks() -> Ranks:
    return Ranks(distributed=True)


def _hush_lightning() -> None:
    """A run makes dozens of Trainers, and each would repeat its banner and its tips."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    for message in (".*LeafSpec", "Grad strides do not match", "Experiment logs directory .* exists"):
        warnings.filterwarnings("ignore", message=message)
