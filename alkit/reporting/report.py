"""A comparison of run folders, as a terminal table, a CSV file and one self-contained HTML page."""

import base64
import io
import math
from collections.abc import Iterable
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from alkit.data.images import contact_sheet
from alkit.io import console
from alkit.io.files import atomic, write_text
from alkit.io.outputs import check_output
from alkit.io.tables import write_csv
from alkit.moved import keep_old_names
from alkit.reporting import plots
from alkit.reporting.runs import Group, Run, caveats, load_groups
from alkit.reporting.statistics import Standing, deviation, find_baseline, standings

_CURVES = {
    "inlier_rate": "inliers in the batch (%)",
    "batch_similarity": "mean cosine within a batch (%)",
    "pseudo_accuracy": "right pseudo-labels (%)",
    "pseudo_accuracy_inliers": "right pseudo-labels, on inliers (%)",
    "pseudo_accuracy_outliers": "right pseudo-labels, on outliers (%)",
    "le_share": "LE share of the pool (%)",
    "ha_share": "HA share of the pool (%)",
}


def write_report(
    paths: Iterable[Path], output: Path, baseline: str | None = None, overwrite: bool = False
) -> list[Standing]:
    """Print the leaderboard, and write report.html, report.csv, rounds.csv and curves.png into `output`."""
    for name in ("report.html", "report.csv", "rounds.csv", "curves.png"):
        check_output(output / name, overwrite)
    groups = load_groups(paths)
    base = find_baseline(groups, baseline)
    rows = standings(groups, base)
    groups.sort(key=lambda group: [row.strategy for row in rows].index(group.name))
    header, cells = _leaderboard(rows, base)
    console.table(header, cells)
    for note in (notes := caveats(groups)):
        console.warn(note)

    write_csv(
        output / "report.csv", [field.name for field in fields(Standing)], (_csv_row(astuple(row)) for row in rows)
    )
    by_round = {group.name: _spread(group, "accuracy") for group in groups}
    write_csv(
        output / "rounds.csv",
        ["strategy", "round", "labeled", "accuracy", "deviation"],
        (_csv_row([name, index, *row]) for name, curve in by_round.items() for index, row in enumerate(zip(*curve))),
    )
    accuracy = _curves(groups, "accuracy", "test accuracy (%)")
    assert accuracy is not None
    with atomic(output / "curves.png") as file:
        accuracy.savefig(file, format="png", dpi=120)

    shifted = dict.fromkeys(
        name for group in groups for name in group.runs[0].records[0].metrics if name.startswith("accuracy_")
    )
    diagnostics = {
        title: _curves(groups, metric, title) for metric, title in (_CURVES | {n: f"{n} (%)" for n in shifted}).items()
    }
    template = Environment(loader=PackageLoader("alkit.reporting", "."), autoescape=True).get_template("report.html")
    page = template.render(
        header=header,
        cells=cells,
        notes=notes,
        baseline=base and base.name,
        accuracy=_embedded(accuracy),
        by_round={name: [_pair(*point[1:]) for point in zip(*curve)] for name, curve in by_round.items()},
        rounds=max(len(curve[0]) for curve in by_round.values()),
        diagnostics={title: _embedded(figure) for title, figure in diagnostics.items() if figure},
        times=_embedded(plots.stacked_bars({group.name: _phase_seconds(group) for group in groups}, "seconds per run")),
        details={group.name: _details(group.runs[0]) for group in groups},
    )
    write_text(output / "report.html", page)
    console.say(f"Report: {output / 'report.html'}")
    return rows


def _csv_row(row: Iterable[Any]) -> list[Any]:
    return [(None if math.isnan(cell) else round(float(cell), 6)) if isinstance(cell, float) else cell for cell in row]


def _pair(mean: float, spread: float, sign: str = "") -> str:
    if math.isnan(mean):
        return "–"
    return f"{100 * mean:{sign}.1f}" + ("" if math.isnan(spread) else f" ± {100 * spread:.1f}")


def _leaderboard(rows: list[Standing], base: Group | None) -> tuple[list[str], list[list[str]]]:
    header = [
        "strategy",
        "seeds",
        "final %",
        "area %",
        "inlier rate",
        "seconds",
        "labels to baseline",
        "Δ final",
        "Δ area",
    ]
    cells = [
        [
            row.strategy,
            str(row.seeds),
            _pair(row.final, row.final_deviation),
            _pair(row.area, row.area_deviation),
            "–" if math.isnan(row.inlier_rate) else f"{row.inlier_rate:.2f}",
            f"{row.seconds:.0f}",
            "never" if math.isnan(row.labels_to_baseline) else f"{row.labels_to_baseline:,.0f}",
            _pair(row.final_gain, row.final_gain_interval, "+"),
            _pair(row.area_gain, row.area_gain_interval, "+"),
        ]
        for row in rows
    ]
    width = len(header) if base else 6
    return header[:width], [row[:width] for row in cells]


def _spread(group: Group, metric: str) -> tuple[Any, Any, Any]:
    values = group.values(metric)
    return group.values("labeled").mean(0), values.mean(0), deviation(values)


def _curves(groups: list[Group], metric: str, title: str) -> Figure | None:
    curves = {}
    for group in groups:
        labels, mean, spread = _spread(group, metric)
        if np.isfinite(mean).any():
            curves[group.name] = labels, 100 * mean, 100 * np.nan_to_num(spread)
    return plots.bands(curves, [group.name for group in groups], "labels spent", title) if curves else None


def _phase_seconds(group: Group) -> dict[str, float]:
    names = dict.fromkeys(
        name for record in group.runs[0].records for name in record.metrics if name.startswith("seconds_")
    )
    return {name.removeprefix("seconds_"): float(np.nansum(group.values(name), 1).mean()) for name in names}


def _details(run: Run) -> dict[str, Any]:
    """One run's picks, its last pseudo-label weights, and the last sets that its strategy marked."""
    details: dict[str, Any] = {"seed": run.seed, "picks": []}
    marked: dict[str, Any] = {}
    for index, record in enumerate(run.records):
        arrays = run.folder.artifacts(index) if record.answers else {}
        if "images_picks" in arrays:
            inliers = sum(label != "outlier" for _, label in record.answers or [])
            caption = f"After round {index}: {inliers} inliers among {len(record.answers or [])} picks"
            details["picks"].append((caption, _embedded(contact_sheet(arrays["images_picks"]))))
        if "map_points" in arrays:
            marked, details["marked_round"] = arrays, index
    if taught := [record for record in run.records if record.weights]:
        details["weights"] = _embedded(plots.weight_histograms(taught[-1].weights))
    if marked:
        sets = {name.removeprefix("set_"): ids for name, ids in marked.items() if name.startswith("set_")}
        details["sets"] = [
            (f"{name}: {len(ids):,} images", _embedded(contact_sheet(marked[f"images_{name}"])))
            for name, ids in sets.items()
            if f"images_{name}" in marked
        ]
        masks = {name: np.isin(marked["map_ids"], ids) for name, ids in sets.items()}
        details["map"] = _embedded(plots.set_map(_plane(marked["map_points"]), masks))
    return details


def _plane(points: Any) -> Any:
    from sklearn.manifold import TSNE

    if len(points) < 10 or points.shape[1] < 2 or not points.std():
        return np.pad(points, [(0, 0), (0, 2)])[:, :2]
    return TSNE(perplexity=min(30, len(points) / 4), random_state=0).fit_transform(points)


def _embedded(picture: Any) -> str:
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(buffer, format="png", dpi=120)
    else:
        picture.save(buffer, "png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


keep_old_names(__name__)
