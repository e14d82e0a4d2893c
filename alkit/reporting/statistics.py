"""The numbers that compare groups of runs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from alkit.errors import AlkitError, suggestion
from alkit.reporting.runs import Group

Array = NDArray[np.float64]


def deviation(values: Array) -> Array:
    """The sample standard deviation over the first axis; NaN for a single run."""
    return values.std(0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], math.nan)


def area(labels: Array, accuracy: Array) -> Array:
    """The area under each curve [runs, rounds], divided by its width: the mean accuracy along the way."""
    if labels.shape[1] == 1:
        return accuracy[:, 0]
    return np.asarray(np.trapezoid(accuracy, labels) / (labels[:, -1] - labels[:, 0]))


def labels_to_reach(labels: Array, accuracy: Array, level: float) -> float:
    """Where a curve first reaches a level, between rounds if need be; NaN if it never does."""
    reached = np.flatnonzero(accuracy >= level - 1e-9)
    if not len(reached):
        return math.nan
    step = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(level, accuracy[step], labels[step]))


def interval(differences: Array) -> tuple[float, float]:
    """The mean, and the half-width of its 95 % t interval."""
    count = len(differences)
    if count < 2:
        return float(differences[0]) if count else math.nan, math.nan
    return float(differences.mean()), float(stdtrit(count - 1, 0.975) * deviation(differences) / math.sqrt(count))


@dataclass
class Standing:
    """One row of the leaderboard. Accuracies are fractions, and NaN stands for 'not available'."""

    strategy: str
    seeds: int
    final: float
    final_deviation: float
    area: float
    area_deviation: float
    inlier_rate: float
    labels_to_baseline: float
    final_gain: float
    final_gain_interval: float
    area_gain: float
    area_gain_interval: float
    seconds: float


def find_baseline(groups: list[Group], name: str | None) -> Group | None:
    """The group of that name or strategy; by default random, if it ran."""
    found = [g for g in groups if g.name == name] or [g for g in groups if g.strategy == (name or "random")]
    if name and not found:
        raise AlkitError(f"The baseline '{name}' is not among the runs. {suggestion(name, (g.name for g in groups))}")
    return found[0] if found else None


def standings(groups: list[Group], baseline: Group | None) -> list[Standing]:
    """The groups by area under the curve, over the rounds that all runs have."""
    rounds = min(len(run.records) for group in groups for run in group.runs)

    def scores(group: Group) -> dict[tuple[int, str], Array]:
        accuracy = group.values("accuracy", rounds)
        both = np.stack([accuracy[:, -1], area(group.values("labeled", rounds), accuracy)], 1)
        return {(run.seed, run.info["split"]): row for run, row in zip(group.runs, both)}

    reference = scores(baseline) if baseline else {}
    level = float(np.mean([row[0] for row in reference.values()])) if reference else math.nan
    rows = []
    for group in groups:
        own = scores(group)
        both = np.array(list(own.values()))
        paired = np.array(
            [own[key] - reference[key] for key in own if key in reference and group is not baseline]
        ).reshape(-1, 2)
        curve = group.values("labeled", rounds).mean(0), group.values("accuracy", rounds).mean(0)
        (final, mean_area), (final_deviation, area_deviation) = both.mean(0).tolist(), deviation(both).tolist()
        rows.append(
            Standing(
                group.name,
                len(both),
                final,
                final_deviation,
                mean_area,
                area_deviation,
                float(group.values("inlier_rate", rounds)[:, 1:].mean()) if rounds > 1 else math.nan,
                labels_to_reach(*curve, level),
                *interval(paired[:, 0]),
                *interval(paired[:, 1]),
                float(group.values("seconds", rounds).sum(1).mean()),
            )
        )
    return sorted(rows, key=lambda row: -row.area)
