"""A comparison as tables: the leaderboard of one setting, and a paper's table with a column for each setting."""

import math
import re
from typing import NamedTuple

from alkit.reporting.comparison import Comparison
from alkit.reporting.runs import Group

Table = tuple[list[str], list[list[str]]]
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "–": "--",
}


def _count(labels: float) -> str:
    return "never" if math.isnan(labels) else f"{labels:,.0f}"


def _plain(value: float, form: str) -> str:
    return "–" if math.isnan(value) else format(value, form)


def leaderboard(comparison: Comparison, setting: str, whole_names: bool = False) -> Table:
    metric, groups = comparison.metric, [group for group in comparison.settings[setting] if group.runs]
    rows, unit = [comparison.rows[group.name] for group in groups], " %" * metric.is_fraction
    columns = {
        "strategy" if whole_names or not setting else setting: [g.name if whole_names else g.method for g in groups],
        "seeds": [f"{r.seeds} of {r.seeds + r.failed_seeds}" if r.failed_seeds else str(r.seeds) for r in rows],
        f"final{unit}": [metric.show(row.final, row.final_deviation) for row in rows],
        f"area{unit}": [metric.show(row.area, row.area_deviation) for row in rows],
        "inlier rate": [_plain(row.inlier_rate, ".2f") for row in rows],
        "seconds": [f"{row.seconds:.0f}" for row in rows],
    }
    if setting in comparison.baselines:
        columns["labels to baseline"] = [_count(row.labels_to_baseline) for row in rows]
        columns["Δ final"] = [metric.show(row.final_gain, row.final_gain_interval, "+") for row in rows]
        columns["Δ area"] = [metric.show(row.area_gain, row.area_gain_interval, "+") for row in rows]
        columns["p final"] = [_plain(row.final_p, ".2g") for row in rows]
    if not math.isnan(metric.target):
        columns[f"labels to {metric.show(metric.target)}"] = [_count(row.labels_to_target) for row in rows]
    if any(row.shared_seconds >= 0.5 for row in rows):
        columns["shared seconds"] = [_plain(row.shared_seconds, ".0f") for row in rows]
    if comparison.sources:
        columns["published"] = [metric.show(row.published) for row in rows]
    return list(columns), [list(cells) for cells in zip(*columns.values())]


class Cell(NamedTuple):
    text: str
    best: bool = False


class PaperTable(NamedTuple):
    caption: str
    header: list[str]
    rows: list[list[Cell]]


def paper_tables(comparison: Comparison) -> list[PaperTable]:
    """The final values, and with a target the labels that reach it."""
    metric, rows, settings = comparison.metric, comparison.rows, comparison.settings
    keys = {setting.partition("=")[0] if setting.count("=") == 1 else "" for setting in settings}
    corner = keys.pop() if len(keys) == 1 else ""
    header = [corner or "strategy", *(s.removeprefix(f"{corner}=") or metric.title for s in settings)]
    methods = {
        method: [next((g for g in members if g.method == method), None) for members in settings.values()]
        for method in dict.fromkeys(group.method for group in comparison.groups)
    }

    def final(group: Group | None) -> Cell:
        if group is None or not group.runs:
            return Cell("failed" if group else "–")
        row, rivals = rows[group.name], [rows[g.name].final for g in settings[group.setting] if g.runs]
        text = metric.show(row.final, row.final_deviation) + "*" * (row.final_p < 0.05) + "†" * bool(group.failed)
        text += "" if math.isnan(row.published) else f" [{metric.show(row.published)}]"
        return Cell(
            text,
            len(rivals) > 1
            and not any(metric.sign * (rival - row.final) > 0 or math.isnan(row.final) for rival in rivals),
        )

    def reach(group: Group | None) -> Cell:
        return Cell(_count(rows[group.name].labels_to_target) if group and group.runs else "–")

    tables = [PaperTable(_caption(comparison), header, [[Cell(m), *map(final, line)] for m, line in methods.items()])]
    if not math.isnan(metric.target):
        caption = f"Labels until the mean {metric.title} reaches {metric.show(metric.target)}."
        titles = [header[0], *(title if setting else "labels" for title, setting in zip(header[1:], settings))]
        tables.append(PaperTable(caption, titles, [[Cell(m), *map(reach, line)] for m, line in methods.items()]))
    return tables


def _caption(comparison: Comparison) -> str:
    rows, title = comparison.rows.values(), comparison.metric.title
    last, seeds = (
        " or ".join(map(str, sorted(set(numbers))))
        for numbers in ((g.rounds - 1 for g in comparison.groups if g.runs), (r.seeds + r.failed_seeds for r in rows))
    )
    parts = [f"{title[0].upper()}{title[1:]} after round {last}: mean ± standard deviation over {seeds} seed(s)."]
    if comparison.shared:
        parts.append(f"All runs have {comparison.shared}.")
    if any(row.final_p < 0.05 for row in rows):
        baseline = next(iter(comparison.baselines.values())).method
        parts.append(f"* differs from {baseline} at p < 0.05, by a paired t-test with Holm's correction.")
    if any(row.failed_seeds for row in rows):
        parts.append("† lacks seeds that did not finish.")
    if comparison.sources:
        parts.append(f"In brackets, as published by {'; '.join(comparison.sources)}.")
    return " ".join([*parts, *(note for note in comparison.notes if note.startswith("The published"))])


def latex(comparison: Comparison) -> str:
    def text(words: str) -> str:
        # pdflatex stops at a letter that its fonts lack.
        known = re.sub(r"[^ -~À-ÏÑ-Ýà-ïñ-ýćČčŠšŽž±†–]", lambda char: f"U+{ord(char[0]):04X}", words)
        return "".join(_LATEX.get(char, char) for char in known)

    lines = ["% Written by alkit. It needs \\usepackage{booktabs}."]
    lines += [f"% {' '.join(sentence.split())}" for sentence in (*comparison.verdicts, *comparison.notes)]
    for table in paper_tables(comparison):
        rows = [[rf"\textbf{{{text(c.text)}}}" if c.best else text(c.text) for c in row] for row in table.rows]
        header, *body = (" & ".join(row) + r" \\" for row in [list(map(text, table.header)), *rows])
        lines += [r"\begin{table*}" if len(table.header) > 3 else r"\begin{table}", r"\centering"]
        lines += [rf"\caption{{{text(table.caption)}}}", rf"\begin{{tabular}}{{l{'c' * (len(table.header) - 1)}}}"]
        lines += [r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        lines.append(r"\end{table*}" if len(table.header) > 3 else r"\end{table}")
    return "\n".join(lines) + "\n"


def markdown(comparison: Comparison) -> str:
    def text(words: str) -> str:
        # An underscore within a word is no markup.
        return re.sub(r"[\\`*|<>\[\]$~&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(words.split()))

    parts = ["<!-- Written by alkit. -->", *map(text, comparison.verdicts)]
    for table in paper_tables(comparison):
        rows = [[f"**{text(cell.text)}**" if cell.best else text(cell.text) for cell in row] for row in table.rows]
        lines = [list(map(text, table.header)), ["---", *["---:"] * (len(table.header) - 1)], *rows]
        parts += ["\n".join(f"| {' | '.join(line)} |" for line in lines), text(table.caption)]
    parts += [f"> {text(note)}" for note in comparison.notes if not note.startswith("The published")]
    return "\n\n".join(parts) + "\n"
