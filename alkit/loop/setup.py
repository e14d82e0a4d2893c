"""From an experiment's options to its objects: the engine, the split, the pool and the run folder."""

from copy import copy
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alkit.config.backbone_names import FIRST_RELEASE, is_pretrained
from alkit.config.editions import EDITION
from alkit.config.fingerprints import made_from
from alkit.config.options import ModelOptions
from alkit.config.registry import describe, find, short_name
from alkit.data.datamodule import OpenSetDataModule
from alkit.errors import at_least
from alkit.features.pipeline import InputPipeline
from alkit.io.files import digest
from alkit.loop.pool import Pool
from alkit.loop.resolution import resolve
from alkit.models import hub
from alkit.runs.folder import RunFolder
from alkit.runs.identity import differences, identity, later_options, trainer_config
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
        experiment = self.experiment
        self.ranks.first(self.data.prepare_data)
        self._split()
        model = resolve(
            experiment.model,
            self.strategy,
            filter=experiment.filter,
            features=self.benchmark.train.inputs.are_features,
            flippable=self.data.flippable,
        )
        objects = {"strategy": self.strategy, "data": self.data, "model": model}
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
        name = f"{short_name(self.data)}-{short_name(self.strategy)}-{experiment.seed}-{digest(self.identity)[:8]}"
        self.folder = RunFolder(experiment.out or Path("runs", name))
        self.engine.write_to(self.folder.path)
        model = self._as_begun(model)
        self.pipeline = InputPipeline(model, self.benchmark.train.inputs, self.engine)

    def _split(self) -> None:
        self.benchmark = self.data.benchmark(self.experiment.seed)
        train, initial = self.benchmark.train, self.benchmark.split.initial
        self.names = [*self.benchmark.classes, "outlier"]
        self.initial = [(train.ids[row], self.names[train.labels[row]]) for row in initial]
        self.pool = Pool(train.ids, self.experiment.seed, self.data.queryable(self.benchmark))
        self.pool.add(initial, train.labels[initial], 0)
        self._first_pool = self.pool.unlabeled.sort().values.tolist()

    def _as_begun(self, model: ModelOptions) -> ModelOptions:
        """A run goes on with the edition of alkit and the revision of a hub's model that it began with."""
        began = self.ranks.first(self._begun_info)
        self.edition = began.get("edition", 1) if began else model.edition or EDITION
        if self.edition < EDITION and began.get("split") != self._split_digest():
            self.data = copy(self.data)
            self.data.edition = self.edition
            self._split()
        name = model.backbone
        if name and is_pretrained(name):
            kept = began.get("backbone") if not Path(name).expanduser().is_dir() else None
            wanted = f"{name}@{FIRST_RELEASE}" if self.edition == 1 else kept or name
            name = self.ranks.first(lambda: hub.pinned(wanted))
        self.backbone, self.made_from = name, made_from(self.config["model"])
        return replace(model, backbone=name, edition=self.edition)

    def _begun_info(self) -> dict[str, Any]:
        """run.json, if the folder holds work of this very run."""
        info = self.folder.info() if self.folder.exists and self.folder.has_work else {}
        return {} if info and differences(info["identity"], self.identity, self.later) else info

    def _split_digest(self) -> str:
        inputs = [self.benchmark.train.inputs.fingerprint, self.benchmark.tests["accuracy"].inputs.fingerprint]
        return digest(self.names, self.initial, self._first_pool, inputs)

    def info(self) -> dict[str, Any]:
        """What run.json says of this run."""
        return {
            "versions": {name: version(name) for name in _LIBRARIES},
            "identity": self.identity,
            "mixed_precision": self.engine.mixed_precision,
            "precision": self.engine.precision_name,
            "split": self._split_digest(),
            "edition": self.edition,
            "backbone": self.backbone,
            "made_from": self.made_from,
            "classes": self.benchmark.classes,
            "initial": self.initial,
        }
