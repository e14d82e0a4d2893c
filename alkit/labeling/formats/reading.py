"""Finding out which kind of file holds the answers."""

import re
from pathlib import Path

from alkit.io.files import existing
from alkit.io.tables import read_csv, read_text
from alkit.labeling.formats.cvat import read_cvat, read_cvat_archive
from alkit.labeling.formats.entry import Entry
from alkit.labeling.formats.label_studio import flat_record, read_label_studio


def read_entries(path: Path) -> list[Entry]:
    """The answers in a CSV file, or in an export of Label Studio or CVAT. The content decides which it is."""
    with existing(path, "The file of answers").open("rb") as file:
        if file.read(2) == b"PK":
            return read_cvat_archive(path)
    text = read_text(path)
    if re.match(r"\s*(\{|\[\s*[{\]])", text):
        return read_label_studio(text, path)
    if text.lstrip().startswith("<"):
        return read_cvat(text, path)
    entries: list[Entry] = []
    for line, row in read_csv(path, ["path", "label"], ["annotation_id", "annotator"]):
        if "annotation_id" in row:
            entries += flat_record(row, f"line {line}")
        elif row["label"]:  # An empty label is an image that has not been answered yet.
            entries.append(Entry(f"line {line}", row["path"], row["label"]))
    return entries
