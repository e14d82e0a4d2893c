"""A comparison of run folders, in the terminal and as files."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

from alkit.io import console
from alkit.io.files import atomic, write_text
from alkit.io.outputs import check_output
from alkit.io.tables import write_csv
from alkit.moved import keep_old_names
from alkit.reporting import page, tables
from alkit.reporting.comparison import Comparison
from alkit.reporting.metric import Metric
from alkit.reporting.runs import load_groups
from alkit.reporting.statistics import Standing

_FILES = {
    "html": ("report.html", "curves.png"),
    "latex": ("report.tex", "curves.pdf"),
    "markdown": ("report.md", "curves.svg"),
}


def check_outputs(output: Path, formats: Sequence[str], overwrite: bool = False) -> None:
    for name in ("report.csv", "rounds.csv", *(name for kind in formats for name in _FILES[kind])):
        check_output(output / name, overwrite)


def write_report(
    paths: Iterable[Path],
    output: Path,
    baseline: str | None = None,
    overwrite: bool = False,
    *,
    metric: str = "accuracy",
    formats: Sequence[str] = ("html",),
    rounds: int | None = None,
    target: float | None = None,
    minimize: bool = False,
    sweep: Path | None = None,
) -> list[Standing]:
    """Print the leaderboard, and write report.csv, rounds.csv, and a report and its curves in each format.

    Args:
        paths: Run folders, or folders that hold them.
        output: The folder to write to.
        baseline: The strategy that the others of its setting are paired with. Default: random.
        overwrite: Also replace files that alkit did not write.
        metric: A column of metrics.csv.
        formats: html (with PNG curves), latex (PDF) or markdown (SVG).
        rounds: The last round to report.
        target: Also count the labels that it takes to reach this value.
        minimize: Less of the metric is better.
        sweep: The folder of the `alkit compare` that the paths belong to.
    """
    check_outputs(output, formats, overwrite)
    groups = load_groups(paths, rounds, sweep)
    comparison = Comparison(groups, Metric.of(groups, metric, minimize, target), baseline)
    _print(comparison)
    rows = list(comparison.rows.values())
    write_csv(output / "report.csv", [field.name for field in fields(Standing)], (_csv_row(astuple(r)) for r in rows))
    by_round = {group.name: page.spread(group, metric) for group in comparison.groups if group.runs}
    write_csv(
        output / "rounds.csv",
        ["strategy", "round", "labeled", metric, "deviation"],
        (_csv_row([name, index, *row]) for name, curve in by_round.items() for index, row in enumerate(zip(*curve))),
    )
    curves = page.curves(comparison, metric, comparison.metric.title, comparison.metric.scale)
    assert curves is not None
    writers = {"html": lambda found: page.page(found, curves), "latex": tables.latex, "markdown": tables.markdown}
    for kind in formats:
        report, picture = (output / name for name in _FILES[kind])
        with atomic(picture) as file:
            curves.savefig(file, format=picture.suffix[1:], dpi=120)
        write_text(report, writers[kind](comparison))
        console.say(f"Report: {report}")
    return rows


def _print(comparison: Comparison) -> None:
    for sentence in comparison.verdicts:
        console.say(sentence)
    if comparison.shared:
        console.say(f"All runs have {comparison.shared}.")
    for setting in comparison.settings:
        console.say("")
        console.table(*tables.leaderboard(comparison, setting, whole_names=True))
    if comparison.sources:
        console.say(f"Published by {'; '.join(comparison.sources)}.")
    for note in comparison.notes:
        console.warn(note)


def _csv_row(row: Iterable[Any]) -> list[Any]:
    return [(None if math.isnan(cell) else round(float(cell), 6)) if isinstance(cell, float) else cell for cell in row]


keep_old_names(__name__)
