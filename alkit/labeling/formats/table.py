"""Answers in a CSV file: a column of paths, with a column of labels or one for each class."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from alkit.errors import AlkitError, listing
from alkit.io.tables import Table
from alkit.labeling.formats.entry import Entry, Hints
from alkit.labeling.formats.label_studio import read_records

# Compared without spaces, hyphens and underscores. Of several path columns, the earliest here wins.
_PATHS = (
    *("path", "filepath", "imagepath", "imgpath", "relativepath", "filename", "file", "imagename", "imagefile"),
    *("fname", "image", "img", "photo", "picture", "imageid", "name", "id"),
)
_LABELS = ("label", "labels", "class", "classname", "labelname", "category", "target", "answer", "tag", "annotation")
OWN_COLUMNS = ("path", "suggestion", "confidence", "score", "outlier_probability", "decision")
_YES, _NO = {"1", "1.0", "1,0", "true", "yes", "x"}, {"", "0", "0.0", "0,0", "false", "no"}


def _bare(title: str) -> str:
    return re.sub(r"[\s_-]", "", title)


def open_table(path: Path, text: str, hints: Hints) -> tuple[Table, int | None, int | None]:
    """The table with its path and label column. Label Studio's own has neither, and a one-hot table no labels."""
    paths, labels = (
        (_bare(given.lower()),) if given else usual
        for given, usual in [(hints.path_column, _PATHS), (hints.label_column, _LABELS)]
    )

    def has(header: list[str], names: tuple[str, ...]) -> bool:
        return not set(names).isdisjoint(map(_bare, header))

    def from_tool(header: list[str]) -> bool:
        return "annotation_id" in header and "annotator" in header

    table = Table(path, text, lambda header: from_tool(header) or (has(header, paths) and has(header, labels)))
    if from_tool(table.header):
        return table, None, None
    if not (table.header or hints.label_column):
        table = Table(path, text, lambda header: has(header, paths) and len(header) > 1)
    if not table.header:
        raise AlkitError(
            f"{path} has no header line with the column(s) {paths[0]} and {labels[0]}. "
            "Add one, or name the file's own with --path-column and --label-column."
        )
    titles = {_bare(title): title for title in table.header}
    # In alkit's predictions, 'class' is the model's guess and no answer.
    labels = ("label",) if "outlier_probability" in table.header and not hints.label_column else labels
    found = [titles[name] for name in labels if name in titles]
    if found[1:] and labels[0] not in titles:
        raise AlkitError(f"{path} has the columns {listing(found)}. Name the one with the answers in --label-column.")
    where = table.column(next(titles[name] for name in paths if name in titles))
    return table, where, table.column(found[0]) if found else None


def read_table(path: Path, text: str, hints: Hints) -> Iterator[Entry]:
    table, where, what = open_table(path, text, hints)
    if where is None:
        return read_records(lambda: ((f"line {n}", dict(zip(table.header, row))) for n, row in table.rows()), hints)
    handed_out = "suggestion" in table.header
    if what is None:
        return _one_hot(table, where, handed_out)
    return (
        Entry(f"line {line}", row[where] if where < len(row) else "", row[what], from_table=True, handed_out=handed_out)
        for line, row in table.rows()
        if what < len(row) and row[what]  # An empty label is an image that has not been answered yet.
    )


def _one_hot(table: Table, where: int, handed_out: bool) -> Iterator[Entry]:
    columns = {n for n, name in enumerate(table.header) if n != where and name and name not in OWN_COLUMNS}
    flags = _YES | _NO
    sample = (cell for _, row in islice(table.rows(), 50) for n, cell in enumerate(row) if n in columns)
    if len(columns) < 2 or not all(cell.lower() in flags for cell in sample):
        others = f" If it is one of {listing([table.titles[n] for n in sorted(columns)])}, name it in --label-column."
        raise AlkitError(f"{table.path} has no column named 'label' for the answers.{others * bool(columns)}")
    for line, row in table.rows():
        for n, cell in enumerate(row):
            if n in columns and cell.lower() not in _NO:
                if cell.lower() not in _YES:
                    raise AlkitError(f"{table.path}, line {line}: '{table.titles[n]}' must be 0 or 1, not '{cell}'.")
                yield Entry(
                    f"line {line}", "".join(row[where : where + 1]), table.titles[n], True, handed_out=handed_out
                )
