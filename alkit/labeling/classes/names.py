"""From a label as somebody wrote it to one of a project's classes."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

from alkit.errors import AlkitError, listing, suggestion
from alkit.io import console
from alkit.labeling.formats.cvat import cvat_label
from alkit.labeling.task import OUTLIER, SEPARATOR, SKIP, UNSURE

MAX_CLASSES, MAX_NAME = 10_000, 200
# What pandas, R, spreadsheets and databases write into an empty cell.
_EMPTY = {"nan", "na", "n/a", "#n/a", "<na>", "none", "null", "nat", "\\n"}


def fold(name: str) -> str:
    """What stays the same however a class name was typed."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def tidy(text: str, limit: int = MAX_NAME) -> str:
    """A class's name or description as it is stored."""
    if len(text) > limit:
        raise AlkitError(f"The text '{text[:40]}…' is longer than the limit of {limit:,} characters.")
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise AlkitError(f"The text {text[:40]!a} has a control character or half of a character in it.")
    return text


def with_classes(classes: Sequence[str], more: Iterable[str]) -> list[str]:
    """The classes, and after them those of `more` that are new. Two of `more` may differ in case alone."""
    known = {"", OUTLIER, SKIP, *map(fold, classes)}
    names = [*classes, *dict.fromkeys(tidy(name) for name in more if fold(name) not in known)]
    if len(names) > MAX_CLASSES:
        raise AlkitError(f"That makes more than the limit of {MAX_CLASSES:,} classes. Is it the right column?")
    return names


def _number(label: str) -> str:
    """1, 1.0 and 01 are one number to a spreadsheet."""
    whole = re.fullmatch(r"0*(\d+)([.,]0+)?", label)
    return whole[1] if whole else ""


class ClassNames:
    """Reads the labels of one file.

    Args:
        classes: The project's classes.
        add: Take an unknown label for a new class.
        former: The present name of each class that was renamed or merged; None if it was removed.
    """

    def __init__(
        self, classes: Sequence[str], add: bool = False, former: Mapping[str, str | None] | None = None
    ) -> None:
        self._given, self._add = [*classes, OUTLIER, SKIP], add
        self._order = {name: place for place, name in enumerate(self._given)}
        self._former = {fold(old): new for old, new in (former or {}).items()}
        self._known = {spelling: name for name in self._given for spelling in (cvat_label(name), name)}
        self._folded = _unambiguous(self._given, fold)
        self._numbers = _unambiguous(self._given, _number)
        self._new: dict[str, str] = {}
        self._listed: dict[str, None] = {}
        self._notes: dict[str, list[str]] = {"empty": [], "merged": [], "former": []}

    @property
    def added(self) -> list[str]:
        """The new classes: those of a file's own list in that order, and the others sorted."""
        new = set(self._new.values())
        return [name for name in self._listed if name in new] + sorted(new - self._listed.keys())

    def resolve_list(self, labels: Iterable[str]) -> dict[str, str]:
        """The class of each name in a file's list of classes, but for those that the project lacks and cannot add."""
        found = {label: name for label in labels if (name := self.resolve(label)) and name not in (OUTLIER, SKIP)}
        listed = dict.fromkeys(found.values())
        self._listed = listed | self._listed if len(listed) >= len(self._listed) else self._listed | listed
        return found

    def in_order(self, labels: Iterable[str]) -> str:
        """Some labels as one, as the project would write it."""
        return SEPARATOR.join(sorted(set(labels), key=lambda label: self._order.get(label, 0)))

    def is_class(self, label: str) -> bool:
        """Whether a label is that of a class which the project has, or had."""
        return fold(label) in self._folded or fold(label) in self._former

    def resolve(self, label: str, from_table: bool = False) -> str | None:
        """The class, outlier or skip; '' for an empty cell; None if it is unknown."""
        if label not in self._known and (name := self._find(label, from_table)) is not None:
            if len(self._known) > 10 * MAX_CLASSES:
                return name
            self._known[label] = name
        return self._known.get(label)

    def _find(self, label: str, from_table: bool) -> str | None:
        folded = fold(label)
        if folded in self._folded:
            return self._folded[folded]
        if folded in self._former:
            if now := self._former[folded]:
                self._notes["former"].append(f"'{label}' is now '{now}'")
            return now
        if not folded or (from_table and folded in _EMPTY):
            self._notes["empty"] += [label] * bool(folded)
            return ""
        if from_table and (number := _number(folded)):
            if number in self._numbers:
                return self._numbers[number]
            label = folded = re.sub(r"[.,]0+$", "", folded)
        if not self._add:
            return None
        if len(self._new) + len(self._given) - 2 >= MAX_CLASSES and folded not in self._new:
            raise AlkitError(f"The file has more than the limit of {MAX_CLASSES:,} classes. Is it the right column?")
        name = self._new.setdefault(folded, tidy(label))
        if name != tidy(label):
            self._notes["merged"].append(f"'{name}' and '{tidy(label)}'")
        return name

    def why_unknown(self, label: str) -> str:
        if fold(label) in self._folded:
            return f"'{label}' could be {' or '.join(name for name in self._given if fold(name) == fold(label))}."
        if fold(label) in self._former:
            return f"the class '{label}' was removed. Add it again with `alkit classes`, or change these rows."
        if fold(label) == UNSURE:
            return f"'{label}' is a model's word, not an answer. Give the row a label, or leave it empty."
        if self._joins_classes(label):
            return f"'{label[:80]}' names several classes. A project of tags takes them between semicolons."
        return f"unknown class '{label[:80]}'. {suggestion(label[:80], self._given)} To add it, pass --new-classes."

    def _joins_classes(self, label: str) -> bool:
        parts = [fold(part) for part in re.split("[;,|]", label)]
        return len(parts) > 1 and all(part in self._folded or part in self._new for part in parts)

    def tell(self) -> None:
        """Say how the labels were understood, where that was a choice."""
        self._notes["joined"] = [f"'{name}'" for name in self.added if self._joins_classes(name)]
        advice = {
            "empty": "Cells that say {} count as empty. If that is a class, name it in --classes.",
            "merged": "{} differ only in case, and were merged into one class. To keep both, name them in --classes.",
            "joined": "{} became one class each. For several in a picture, use --tags, and semicolons between them.",
            "former": "The file uses earlier class names: {}.",
        }
        for kind, found in self._notes.items():
            if found:
                console.warn(advice[kind].format(listing(found, 5)))


def _unambiguous(names: Sequence[str], key: Callable[[str], str]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for name in names:
        found[key(name)] = None if key(name) in found else name
    found.pop("", None)
    return found
