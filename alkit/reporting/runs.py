"""Finding run folders, grouping those that differ only in their seed, and saying when groups cannot be compared."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.io.files import digest, existing
from alkit.runs.folder import Record, RunFolder


@dataclass
class Run:
    folder: RunFolder
    info: dict[str, Any]
    records: list[Record]

    @property
    def seed(self) -> int:
        return self.info["identity"]["seed"]


@dataclass
class Group:
    name: str
    options: dict[str, Any]
    runs: list[Run]

    @property
    def strategy(self) -> str:
        return _short(self.options["strategy"])

    def values(self, metric: str, rounds: int | None = None) -> NDArray[np.float64]:
        """[runs, rounds], over the rounds that all its runs have; NaN where one lacks the metric."""
        rounds = rounds or min(len(run.records) for run in self.runs)
        return np.array([[record.metrics.get(metric) for record in run.records[:rounds]] for run in self.runs], float)


def _short(value: Any) -> str:
    return str(value).removeprefix("alkit.named.strategies.").removeprefix("alkit.named.datamodules.")


def load_groups(paths: Iterable[Path]) -> list[Group]:
    """All runs at or below some paths."""
    found = {
        file.parent.resolve(): file.parent for path in paths for file in existing(path, "The folder").rglob("run.json")
    }
    groups: dict[str, Group] = {}
    for path in sorted(found.values()):
        folder = RunFolder(path)
        run = Run(folder, folder.info(), folder.records())
        if not run.records:
            console.warn(f"Left out {path}: it has no finished round.")
            continue
        options = {key: value for key, value in run.info["identity"].items() if key != "seed"}
        group = groups.setdefault(digest(options), Group("", options, []))
        if twin := next((other for other in group.runs if other.seed == run.seed), None):
            console.warn(f"Left out {path}: it repeats {twin.folder.path}.")
        else:
            group.runs.append(run)
    if not groups:
        raise AlkitError("Found no run with a finished round. Give run folders, or folders that hold them.")
    for group in groups.values():
        group.runs.sort(key=lambda run: run.seed)
        varying = _varying([other for other in groups.values() if other.strategy == group.strategy])
        details = [f"{key.partition('.')[2] or key}={_short(group.options.get(key, 'default'))}" for key in varying]
        group.name = f"{group.strategy} ({', '.join(details)})" if details else group.strategy
    return list(groups.values())


def _varying(groups: list[Group]) -> list[str]:
    """The options that differ. A run leaves newer ones out at their default, and those of a class that it lacks."""
    keys = dict.fromkeys(key for group in groups for key in group.options)
    differing = [key for key in keys if len({repr(group.options.get(key, ...)) for group in groups}) > 1]
    return [
        key
        for key in differing
        if all(key in group.options for group in groups) or not any(key.startswith(f"{c}.") for c in differing)
    ]


def caveats(groups: list[Group]) -> list[str]:
    """Why differences between these groups may not be due to their strategies and recipes."""
    recipe = (
        "strategy",
        "filter",
        *(f"model.{name}" for name in ("learner", "members", "semi", "outlier_class", "aux_loss")),
    )
    notes = []
    if keys := [key for key in _varying(groups) if key.partition(".")[0] != "strategy" and key not in recipe]:
        notes.append(f"The runs are not comparable as strategies: they differ in {listing(keys)}.")
    runs = [run for group in groups for run in group.runs]
    splits = defaultdict(set)
    for run in runs:
        splits[run.seed].add(run.info["split"])
    if seeds := [seed for seed, seen in splits.items() if len(seen) > 1]:
        notes.append(f"Runs with the same seed ({listing(seeds)}) saw different data, and are not paired.")
    if len({tuple(run.seed for run in group.runs) for group in groups}) > 1:
        notes.append("The strategies ran on different seeds. Paired differences use the shared ones.")
    if len(lengths := {len(run.records) - 1 for run in runs}) > 1:
        notes.append(
            f"The runs have from {min(lengths)} to {max(lengths)} rounds. The summary stops at round {min(lengths)}."
        )
    if len(precisions := {run.info.get("precision") or _first_precision(run) for run in runs}) > 1:
        notes.append(f"The runs were trained at different precisions: {listing(sorted(precisions))}.")
    if len({digest(run.info["versions"]) for run in runs}) > 1:
        notes.append("The runs were made with different library versions.")
    return notes


def _first_precision(run: Run) -> str:
    """The first release recorded only the option."""
    given = str(run.info["identity"].get("trainer.precision") or 32)
    return {"32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}.get(given, given)
