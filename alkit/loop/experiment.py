"""An experiment: the loop on a benchmark, committed round by round to a run folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from alkit.config.options import ModelOptions
from alkit.data.datamodule import OpenSetDataModule
from alkit.errors import AlkitError
from alkit.io.files import sole_writer
from alkit.loop.plan import Origin
from alkit.loop.run import Run
from alkit.loop.setup import Setup
from alkit.runs import recovery
from alkit.strategy import Strategy


@dataclass
class Result:
    """What `Experiment.run` returns."""

    path: Path
    """The run folder."""
    metrics: list[dict[str, Any]]
    """The rows of metrics.csv."""


@dataclass
class Experiment:
    """Active learning on a benchmark, whose hidden labels answer the queries."""

    strategy: Strategy | str = "vr_filter"
    data: OpenSetDataModule | str = "digits"
    model: ModelOptions = field(default_factory=ModelOptions)
    rounds: int = 4
    """How many batches to label; the model is evaluated once more than that."""
    budget: int | None = None
    """Images per batch. Default: 100, or 15 on digits."""
    seed: int = 0
    """Decides the split, the initial labels and all training."""
    filter: bool = False
    """Let the strategy pick predicted outliers only when nothing else is left."""
    out: str | Path | None = None
    """The run folder. Default: runs/<data>-<strategy>-<seed>-<config hash>."""
    trainer: dict[str, Any] = field(default_factory=dict)
    """Arguments of Lightning's Trainer."""
    saved_trainer: dict[str, Any] | None = field(default=None, repr=False)
    """`trainer` as plain data, where the command line has the arguments of its loggers and callbacks."""
    labels_from: str | None = None
    """A run folder whose picks take the strategy's place, round by round. `alkit retrain` sets it."""
    origin: Origin = field(default_factory=Origin, repr=False)

    def run(self, restart: bool = False) -> Result:
        """Run the rounds that the run folder does not hold yet. With `restart`, those that it holds are set aside."""
        setup = Setup(self)
        with setup.ranks.watched():
            setup.load(fresh=restart)
            with setup.ranks.holding(sole_writer(setup.folder.path, "Wait for it, or choose another --out.")):
                if restart:
                    setup.ranks.first(lambda: recovery.set_aside(setup.folder))
                return Result(setup.folder.path, [record.metrics for record in Run(setup).finish()])

    def pretrain(self) -> dict[str, torch.Tensor]:
        """Only pre-train, into the cache that `run` reads. Returns the backbone's weights."""
        if not self.model.pretrain.epochs:
            raise AlkitError("Say for how long to pre-train, with --model.pretrain.epochs.")
        setup = Setup(self, selects=False)
        with setup.ranks.watched():
            setup.load()
            return setup.pipeline.backbone.weights or {}
