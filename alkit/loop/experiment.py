"""An experiment: the loop on a benchmark, committed round by round to a run folder."""

import shutil
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from alkit import console, tensor_files
from alkit.data.datamodule import OpenSetDataModule
from alkit.data.split import save_split
from alkit.errors import AlkitError, at_least, listing
from alkit.files import atomic, digest, sole_writer, sweep
from alkit.loop.controller import Controller
from alkit.loop.exhibits import batch_similarity, exhibits
from alkit.loop.identity import differences, identity, later_options, trainer_config
from alkit.loop.oracle import BenchmarkOracle
from alkit.loop.pool import Pool
from alkit.loop.recipe import resolve
from alkit.loop.saved_model import save_model
from alkit.options import ModelOptions
from alkit.registry import describe, find, short_name
from alkit.reporting.summary import round_line, summarise
from alkit.run_folder import Record, RunFolder
from alkit.strategy import Strategy
from alkit.training.frontend import Frontend
from alkit.training.lightning_engine import LightningEngine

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


@dataclass
class Result:
    path: Path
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

    def run(self) -> Result:
        """Run the rounds that the run folder does not hold yet."""
        run = _Run(self)
        with run.ranks.watched():
            run.load()
            with run.ranks.holding(sole_writer(run.folder.path, "Wait for it, or choose another --out.")):
                return run.finish()

    def pretrain(self) -> dict[str, torch.Tensor]:
        """Only pre-train, into the cache that `run` reads. Returns the backbone's weights."""
        if not self.model.pretrain.epochs:
            raise AlkitError("Say for how long to pre-train, with --model.pretrain.epochs.")
        run = _Run(self, selects=False)
        with run.ranks.watched():
            run.load()
            return run.frontend.backbone.weights or {}


class _Run:
    def __init__(self, experiment: Experiment, selects: bool = True) -> None:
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
        self.frontend = Frontend(model, train.inputs, self.engine)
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

    def finish(self) -> Result:
        self.engine.mixed_precision = self.ranks.first(self._mixed_precision)
        self.config["model"]["mixed_precision"] = self.engine.mixed_precision
        self.records, state = self.ranks.first(self._open)
        rounds = self.config["rounds"] = max(self.experiment.rounds, len(self.records) - 1)
        # A last round picked nothing, so extending the run trains it again.
        start = sum(record.answers is not None for record in self.records)
        row_of = {image: row for row, image in enumerate(self.pool.ids)} if start else {}
        for index, record in enumerate(self.records[:start], 1):
            answers = record.answers or []
            self.pool.add([row_of[image] for image, _ in answers], [self.names.index(a) for _, a in answers], index)
        if state is not None:
            self.strategy.load_state_dict(state)

        ended = start < len(self.records) and (start == rounds or not len(self.pool.unlabeled))
        if start > rounds or (ended and self.ranks.first(self._has_model)):
            console.say("This run is already complete.")
        else:
            console.say(
                f"{'Resuming' if self.records else 'Running'} {short_name(self.strategy)} on {short_name(self.data)}: "
                f"{len(self.names) - 1} classes, {len(self.pool.labeled):,} labels, a pool of "
                f"{len(self.pool.unlabeled):,}, {self.budget} picks a round."
            )
            self._play_from(start, rounds)
        if not len(self.pool.unlabeled):
            console.say(f"The pool is used up after round {len(self.records) - 1}.")
        self.ranks.first(self._close)
        return Result(self.folder.path, [record.metrics for record in self.records])

    def _mixed_precision(self) -> bool:
        """What the run began with, so that one learning curve has one precision whatever a preset says now."""
        wanted = self.experiment.model.mixed_precision
        if not (self.folder.exists and (self.folder.records() or (self.folder.path / "scratch").exists())):
            return wanted
        began = bool(self.folder.info().get("mixed_precision"))
        if began != wanted and self.engine.can_mix:
            console.say(f"This run began with model.mixed_precision {str(began).lower()}, and keeps that.")
        return began

    def _open(self) -> tuple[list[Record], Any]:
        """Check that the folder is new or this run's. Returns its rounds and the strategy's last state."""
        folder, benchmark = self.folder, self.benchmark
        records = folder.records()
        inputs = [benchmark.train.inputs, benchmark.tests["accuracy"].inputs]
        split = digest(
            self.names,
            self.initial,
            self.pool.unlabeled.sort().values.tolist(),
            [i.fingerprint for i in inputs],
        )
        self.info: dict[str, Any] = {
            "versions": {name: version(name) for name in _LIBRARIES},
            "identity": self.identity,
            "mixed_precision": self.engine.mixed_precision,
            "precision": self.engine.precision_name,
            "split": split,
            "classes": benchmark.classes,
            "initial": self.initial,
        }
        if folder.exists:
            old = folder.info()
            if records:
                self._refuse_changes(old["identity"])
            if records and old["split"] != split:
                raise AlkitError(f"The data has changed since {folder.path} was started. Choose another --out.")
            if (old["identity"], old["split"]) != (self.info["identity"], split):
                shutil.rmtree(folder.path / "scratch", ignore_errors=True)
        elif records:  # Its run.json was deleted, but the config still says what it was.
            self._refuse_changes(identity(folder.config(), later=self.later))
        elif taken := [
            n for n in ("labels.csv", "metrics.csv", "config.yaml", "model.pt") if (folder.path / n).exists()
        ]:
            raise AlkitError(f"{folder.path} is not a run folder, and a run would overwrite its {taken[0]}.")

        sweep(folder.path / "rounds")
        answered = sum(record.answers is not None for record in records)
        state = None
        while answered and records[answered - 1].has_state:
            if (state := tensor_files.load_if_whole(folder.round_file(answered - 1, ".state.pt"))) is not None:
                break
            answered -= 1
            records = records[:answered]
        if folder.round_file(len(records), ".json").exists():
            console.warn(f"The files of round {len(records)} are damaged. The run is repeated from there.")
        save_split(folder.path / "split.json", benchmark.split, benchmark.train.ids, benchmark.classes)
        folder.describe(self.info, self.config | {"rounds": max(self.experiment.rounds, len(records) - 1)})
        return records, state

    def _refuse_changes(self, old: dict[str, Any]) -> None:
        if changed := listing(differences(old, self.identity, self.later), 12, "\n  "):
            raise AlkitError(
                f"{self.folder.path} holds a run with other options:\n  {changed}\n"
                "Restore them from its config.yaml to continue that run, or choose another --out."
            )

    def _has_model(self) -> bool:
        return tensor_files.load_if_whole(self.folder.path / "model.pt") is not None

    def _play_from(self, start: int, rounds: int) -> None:
        experiment = self.experiment
        classes = len(self.benchmark.classes)
        self.controller = Controller(
            self.strategy, self.frontend, self.pool, classes, experiment.seed, experiment.filter
        )
        self.oracle = BenchmarkOracle(self.benchmark, self.frontend)
        with console.progress("rounds", rounds + 1, start) as advance:
            for index in range(start, rounds + 1):
                record = self._play(index, last=index == rounds or not len(self.pool.unlabeled))
                console.say(round_line(record.metrics, rounds))
                self.engine.log({name: value for name, value in record.metrics.items() if value is not None})
                advance(1)
                if record.answers is None:
                    break

    def _play(self, index: int, last: bool) -> Record:
        began = time.perf_counter()
        pool, folder, scratch = self.pool, self.folder, self.folder.path / "scratch" / str(index)
        rows, is_inlier = pool.unlabeled, pool.targets < len(self.benchmark.classes)
        round, predictor = self.controller.train(index, scratch)
        with round.workshop.timed("evaluate"):
            scores = self.oracle.evaluate(predictor)
        pseudo, weights = self.oracle.judge(predictor.pseudo_labels, rows)
        metrics = {
            "round": index,
            "labeled": len(round.labeled),
            "labeled_inliers": len(round.inliers),
            **scores,
            "inlier_rate": float(is_inlier[pool.since == index].double().mean()) if index else None,
            **pseudo,
        }
        record, arrays = Record(metrics, weights=weights), {}
        if not last:
            picks = self.controller.choose(round, self.budget)
            targets = self.oracle.answer(rows[picks])
            pool.add(rows[picks], targets, index + 1)
            self.controller.reveal(index, round.pool.keys[picks], targets)
            record.answers = [(pool.ids[row], self.names[t]) for row, t in zip(rows[picks].tolist(), targets.tolist())]
            if len(picks) > 1:
                metrics["batch_similarity"] = batch_similarity(round, picks)
            metrics |= round.notes.values
            arrays = exhibits(round, rows, picks, self.benchmark.train.inputs, pool.ids)
        metrics |= {f"seconds_{phase}": seconds for phase, seconds in round.workshop.seconds.items()}
        metrics["seconds"] = time.perf_counter() - began
        record.metrics = {name: float(f"{v:.6f}") if isinstance(v, float) else v for name, v in metrics.items()}
        self.records[index:] = [record]

        def commit() -> None:
            if state := self.strategy.state_dict():
                record.has_state = True
                with atomic(folder.round_file(index, ".state.pt")) as file:
                    file.write(tensor_files.dumps(state, short_name(self.strategy)))
            save_model(folder.path / "model.pt", self.controller, predictor, self.benchmark.classes)
            folder.commit(index, record, arrays)
            folder.write_tables(self.initial, self.records)
            shutil.rmtree(folder.path / "scratch", ignore_errors=True)

        self.ranks.first(commit)
        return record

    def _close(self) -> None:
        self.folder.write_tables(self.initial, self.records)
        summarise(self.folder, short_name(self.strategy), [record.metrics for record in self.records])
