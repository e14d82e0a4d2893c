"""CSV files: written so that text stays text in a spreadsheet, read as people really save them."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io.files import atomic, existing

MAX_BYTES = 512 << 20
# Cells that a spreadsheet would run as a formula, and those that already look like the escape.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def protect(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def unprotect(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Replace a file with a table, in which no cell can run as a spreadsheet's formula."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([protect(cell) for cell in row] for row in rows)
    content = text.getvalue()
    with atomic(path) as file:
        # Excel reads UTF-8 only after a byte-order mark; ASCII files need none.
        file.write(content.encode("ascii" if content.isascii() else "utf-8-sig"))


def read_text(path: Path) -> str:
    """A text file in UTF-8, UTF-16 or Windows-1252."""
    if existing(path, "The file").stat().st_size > MAX_BYTES:
        raise AlkitError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB. Split it.")
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if wide or b"\0" not in data:
        for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
            try:
                return data.decode(encoding)
            except UnicodeDecodeError:
                continue
    raise AlkitError(f"{path} is not a text file. From a spreadsheet, save it as 'CSV UTF-8'.")


def read_csv(path: Path, *layouts: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """The (line number, cells by lower-case column name) of each row below the header.

    The header is the first line that has all the columns of one layout, under any usual delimiter.
    """
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                header = [cell.strip().lower() for cell in cells]
                if layout := next((names for names in layouts if set(names) <= set(header)), None):
                    if repeated := [name for name in layout if header.count(name) > 1]:
                        raise AlkitError(f"{path} has two columns named '{repeated[0]}'. Keep one.")
                    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
                    return [
                        (line, _named(header, row, f"{path}, line {line}"))
                        for line, row in rows
                        if any(row) and [cell.lower() for cell in row] != header
                    ]
                if reader.line_num >= 30:
                    break
        except csv.Error as error:
            raise AlkitError(f"{path}, line {reader.line_num}: {error}. Look for an open quote.") from error
    raise AlkitError(f"{path} has no header line with the column(s) {' and '.join(layouts[0])}.")


def _named(header: list[str], row: list[str], where: str) -> dict[str, str]:
    if any(row[len(header) :]):
        raise AlkitError(f"{where} has more cells than the header. Quote any name that holds the delimiter.")
    return dict.fromkeys(header, "") | {name: unprotect(cell) for name, cell in zip(header, row)}
