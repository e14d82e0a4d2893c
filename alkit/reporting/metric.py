"""The column of metrics.csv that a report compares, and how to write its values."""

import math
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from alkit.errors import AlkitError, suggestion
from alkit.io import console
from alkit.reporting.runs import Group
from alkit.runs.folder import COLUMNS, OPEN_SET

_FRACTIONS = (*COLUMNS[3:], *OPEN_SET, "accuracy_", "pseudo_accuracy", "batch_similarity")


@dataclass(frozen=True)
class Metric:
    name: str = "accuracy"
    sign: int = 1
    """−1 where less is better."""
    target: float = math.nan

    @classmethod
    def of(cls, groups: list[Group], name: str, minimize: bool, target: float | None) -> "Metric":
        if not any(np.isfinite(group.values(name)).any() for group in groups):
            known = {name for group in groups for run in group.runs for row in run.records for name in row.metrics}
            needs = " It needs outliers in the test set." if name in OPEN_SET[2:] else ""
            raise AlkitError(f"No run has the metric '{name}'.{needs} {suggestion(name, known - {name})}")
        target = math.nan if target is None else target
        in_per_cent = cls(name).is_fraction and target > 1
        return cls(name, -1 if minimize or "seconds" in name else 1, target / 100 if in_per_cent else target)

    @property
    def is_fraction(self) -> bool:
        return self.name.startswith(_FRACTIONS) or self.name.endswith("_share")

    @property
    def scale(self) -> int:
        return 100 if self.is_fraction else 1

    @property
    def title(self) -> str:
        words = "test accuracy" if self.name == "accuracy" else self.name.replace("_", " ")
        return f"{words} (%)" if self.is_fraction else words

    def show(self, mean: float, spread: float = math.nan, sign: str = "") -> str:
        if math.isnan(mean):
            return "–"
        form = ".1f" if self.is_fraction or abs(mean) >= 100 else ".3g"
        return f"{self.scale * mean:{sign}{form}}" + ("" if math.isnan(spread) else f" ± {self.scale * spread:{form}}")


ACCURACY = Metric()


def check_name(name: str, test_outliers: bool) -> None:
    """Before any run exists. A strategy may log a metric of any name, so only a near miss is refused."""
    if name in OPEN_SET[2:] and not test_outliers:
        raise AlkitError(f"The metric {name} needs outliers in the test set, and this data has none.")
    own = (*COLUMNS, *OPEN_SET, "pseudo_accuracy", "batch_similarity", "seconds")
    if name not in own and not name.startswith(("accuracy_", "pseudo_accuracy_", "seconds_")):
        if near := get_close_matches(name, own, 1, 0.8):
            raise AlkitError(f"There is no metric '{name}'. Did you mean '{near[0]}'?")
        console.warn(f"'{name}' is none of alkit's metrics, so the report needs a strategy that logs it.")
