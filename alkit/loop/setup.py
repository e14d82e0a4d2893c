"""From an experiment's options to its objects: the engine, the split, the pool and the run folder."""

from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit.config.registry import describe, find, short_name
from alkit.data.datamodule import OpenSetDataModule
from alkit.errors import at_least
from alkit.features.pipeline import InputPipeline
from alkit.io.files import digest
from alkit.loop.pool import Pool
from alkit.loop.resolution import resolve
from alkit.runs.folder import RunFolder
from alkit.runs.identity import identity, later_options, trainer_config
from alkit.strategy import Strategy
from alkit.training.engines.lightning import LightningEngine

if TYPE_CHECKING:
    from alkit.loop.experiment import Experiment

_LIBRARIES = (
    "alkit",
    "torch",
    "torchvision",
    "lightning",
    "lightly",
    "torchmetrics",
    "scikit-learn",
    "numpy",
)


class Setup:
    def __init__(self, experiment: "Experiment", selects: bool = True) -> None:
        """Starts the job's other ranks. Without `selects`, the work needs no float64."""
        strategy, data = experiment.strategy, experiment.data
        self.experiment = experiment
        self.strategy: Strategy = find("strategies", strategy)() if isinstance(strategy, str) else strategy
        self.data: OpenSetDataModule = find("datamodules", data)() if isinstance(data, str) else data
        self.budget = self.data.default_budget if experiment.budget is None else experiment.budget
        at_least(1, budget=self.budget)
        at_least(0, rounds=experiment.rounds)
        self.engine = LightningEngine.for_model(experiment.trainer, experiment.model, float64=selects)
        self.ranks = self.engine.ranks

    def load(self) -> None:
        """Split the data and resolve the options. Nothing is written to the run folder yet."""
        experiment, data = self.experiment, self.data
        self.ranks.first(data.prepare_data)
        self.benchmark = data.benchmark(experiment.seed)
        train, initial = self.benchmark.train, self.benchmark.split.initial
        model = resolve(
            experiment.model,
            self.strategy,
            filter=experiment.filter,
            features=train.inputs.are_features,
            flippable=data.flippable,
        )
        self.pipeline = InputPipeline(model, train.inputs, self.engine)
        self.names = [*self.benchmark.classes, "outlier"]
        self.initial = [(train.ids[row], self.names[train.labels[row]]) for row in initial]
        self.pool = Pool(train.ids, experiment.seed, data.queryable(self.benchmark))
        self.pool.add(initial, train.labels[initial], 0)
        objects = {"strategy": self.strategy, "data": data, "model": model}
        self.config = {
            **describe(objects),
            "trainer": trainer_config(experiment.saved_trainer or experiment.trainer),
            "rounds": experiment.rounds,
            "budget": self.budget,
            "filter": experiment.filter,
            "seed": experiment.seed,
        }
        self.later = later_options(objects)
        self.identity = identity(self.config, later=self.later)
        name = f"{short_name(data)}-{short_name(self.strategy)}-{experiment.seed}-{digest(self.identity)[:8]}"
        self.folder = RunFolder(experiment.out or Path("runs", name))
        self.engine.write_to(self.folder.path)

    def info(self) -> dict[str, Any]:
        """What run.json says of this run."""
        benchmark = self.benchmark
        inputs = [benchmark.train.inputs.fingerprint, benchmark.tests["accuracy"].inputs.fingerprint]
        return {
            "versions": {name: version(name) for name in _LIBRARIES},
            "identity": self.identity,
            "mixed_precision": self.engine.mixed_precision,
            "precision": self.engine.precision_name,
            "split": digest(self.names, self.initial, self.pool.unlabeled.sort().values.tolist(), inputs),
            "classes": benchmark.classes,
            "initial": self.initial,
        }
