"""A comparison as one self-contained HTML page."""

import base64
import io
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from alkit.data.images import contact_sheet
from alkit.reporting import plots, tables
from alkit.reporting.comparison import Comparison
from alkit.reporting.runs import Group, Run
from alkit.reporting.statistics import deviation

_CURVES = {
    "inlier_rate": "inliers in the batch (%)",
    "batch_similarity": "mean cosine within a batch (%)",
    "pseudo_accuracy": "right pseudo-labels (%)",
    "pseudo_accuracy_inliers": "right pseudo-labels, on inliers (%)",
    "pseudo_accuracy_outliers": "right pseudo-labels, on outliers (%)",
    "le_share": "LE share of the pool (%)",
    "ha_share": "HA share of the pool (%)",
}


def spread(group: Group, metric: str) -> tuple[Any, Any, Any]:
    """Each round's labels, mean and deviation."""
    values = group.values(metric)
    return group.values("labeled").mean(0), values.mean(0), deviation(values)


def curves(comparison: Comparison, metric: str, title: str, scale: int = 100) -> Figure | None:
    """A panel for each setting."""
    panels: dict[str, dict[str, Any]] = {}
    for group in (group for group in comparison.groups if group.runs):
        labels, mean, width = spread(group, metric)
        if np.isfinite(mean).any():
            panels.setdefault(group.setting, {})[group.method] = labels, scale * mean, scale * np.nan_to_num(width)
    methods = list(dict.fromkeys(group.method for group in comparison.groups))
    return plots.panels(panels, methods, "labels spent", title) if panels else None


def page(comparison: Comparison, main_curves: Figure) -> str:
    groups, metric = [group for group in comparison.groups if group.runs], comparison.metric
    shifted = (name for group in groups for name in group.runs[0].records[0].metrics if name.startswith("accuracy_"))
    titles = _CURVES | {name: f"{name} (%)" for name in shifted}
    diagnostics = {title: curves(comparison, name, title) for name, title in titles.items() if name != metric.name}
    by_round = {group.name: spread(group, metric.name)[1:] for group in groups}
    template = Environment(loader=PackageLoader("alkit.reporting", "."), autoescape=True).get_template("report.html")
    return template.render(
        comparison=comparison,
        overview=tables.paper_tables(comparison) if len(comparison.settings) > 1 else [],
        leaderboards={setting: tables.leaderboard(comparison, setting) for setting in comparison.settings},
        curves=_embedded(main_curves),
        by_round={name: [metric.show(*point) for point in zip(*curve)] for name, curve in by_round.items()},
        rounds=max(group.rounds for group in groups),
        diagnostics={title: _embedded(figure) for title, figure in diagnostics.items() if figure},
        times=_embedded(plots.stacked_bars({group.name: _phase_seconds(group) for group in groups}, "seconds per run")),
        details={group.name: _details(group.runs[0], group.rounds) for group in groups},
    )


def _phase_seconds(group: Group) -> dict[str, float]:
    names = dict.fromkeys(
        name for record in group.runs[0].records for name in record.metrics if name.startswith("seconds_")
    )
    return {name.removeprefix("seconds_"): float(np.nansum(group.values(name), 1).mean()) for name in names}


def _details(run: Run, rounds: int) -> dict[str, Any]:
    """One run's picks, its last pseudo-label weights, and the last sets that its strategy marked."""
    details: dict[str, Any] = {"seed": run.seed, "picks": []}
    marked: dict[str, Any] = {}
    for index, record in enumerate(run.records[: rounds - 1]):
        arrays = run.folder.artifacts(index) if record.answers else {}
        if "images_picks" in arrays:
            inliers = sum(label != "outlier" for _, label in record.answers or [])
            caption = f"After round {index}: {inliers} inliers among {len(record.answers or [])} picks"
            details["picks"].append((caption, _embedded(contact_sheet(arrays["images_picks"]))))
        if "map_points" in arrays:
            marked, details["marked_round"] = arrays, index
    if taught := [record for record in run.records[:rounds] if record.weights]:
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
