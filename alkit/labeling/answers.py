"""Matching the answers in a file to a project's images and classes."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from heapq import nlargest
from itertools import pairwise
from pathlib import Path

from alkit.errors import AlkitError, listing, suggestion
from alkit.labeling.database import OUTLIER, SKIP, Image
from alkit.labeling.formats.cvat import cvat_name
from alkit.labeling.formats.entry import Entry
from alkit.moved import keep_old_names

_SHOWN = 20
"""Faults that a refusal lists. Only these are worth the search for a suggestion."""


def fold(name: str) -> str:
    """What stays the same however a class name was typed."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def with_classes(classes: Sequence[str], more: Iterable[str]) -> list[str]:
    """The classes, and after them those of `more` that are new."""
    names = {fold(name): name for name in classes}
    for name in more:
        if fold(name) not in ("", OUTLIER, SKIP):
            names.setdefault(fold(name), " ".join(name.split()))
    return list(names.values())


def _plain(path: str) -> str:
    """What stays the same when a path passes through Windows, macOS or a spreadsheet."""
    return unicodedata.normalize("NFC", path).strip().replace("\\", "/").removeprefix("./")


class _Finder:
    def __init__(self, images: Sequence[Image], root: Path) -> None:
        self.root, self.exact = f"{_plain(str(root))}/", {image.path: image for image in images}
        self.by_name: dict[str, list[Image]] = defaultdict(list)
        for image in images:
            self.by_name[_plain(image.path).rpartition("/")[2]].append(image)
        self.by_cvat_name: dict[str, Image] = {}

    def find(self, entry: Entry) -> list[Image]:
        if entry.path in self.exact and not (entry.partial and "/" not in entry.path):
            return [self.exact[entry.path]]
        path = _plain(entry.path).removeprefix(self.root)
        name = path.rpartition("/")[2]
        named = self.by_name.get(name, [])
        if not entry.partial:
            return [image for image in named if _plain(image.path) == path]
        if name.startswith("alkit-") and not named:
            self.by_cvat_name = self.by_cvat_name or {cvat_name(path): image for path, image in self.exact.items()}
            return [self.by_cvat_name[name]] if name in self.by_cvat_name else []
        if "/" not in path:
            return named
        below = [image for image in named if f"/{path}".endswith(f"/{_plain(image.path)}")]
        return sorted(below, key=lambda image: len(image.path))[-1:]

    def hint(self, entry: Entry) -> str:
        """Offer the image with the nearest name and, among those of that name, the nearest path."""
        path = _plain(entry.path).removeprefix(self.root).casefold()
        name = path.rpartition("/")[2]
        # difflib is too slow for all names of a large project, so shared letter pairs make a shortlist.
        pairs = set(pairwise(name))
        shortlist = nlargest(200, self.by_name, key=lambda known: len(pairs.intersection(pairwise(known.casefold()))))
        names = {known.casefold(): known for known in shortlist}
        if not (nearest := get_close_matches(name, names, n=1)):
            return ""
        paths = [image.path for image in self.by_name[names[nearest[0]]]]
        return f" Did you mean '{get_close_matches(path, paths, n=1, cutoff=0)[0]}'?"


def match(
    entries: Sequence[Entry], images: Sequence[Image], classes: Sequence[str], root: Path
) -> tuple[dict[Image, str], list[str]]:
    """The label of each answered image, and the disagreements that were left out. Any fault refuses it all."""
    finder, labels = _Finder(images, root), {fold(name): name for name in [*classes, OUTLIER, SKIP]}
    faults: list[str] = []
    written: dict[int, tuple[Entry, str]] = {}
    votes: dict[str, list[tuple[Image, str]]] = defaultdict(list)
    for entry in entries:
        found, label = finder.find(entry), labels.get(fold(entry.label))
        if not found:
            hint = finder.hint(entry) if len(faults) < _SHOWN else ""
            faults.append(f"{entry.where}: there is no image '{entry.path}' in {root}.{hint}")
        elif len({image.digest for image in found}) > 1:
            faults.append(f"{entry.where}: '{entry.path}' could be {listing([image.path for image in found])}.")
        elif label is None:
            hint = suggestion(entry.label, labels.values()) if len(faults) < _SHOWN else ""
            faults.append(f"{entry.where}: unknown class '{entry.label}'. {hint} To add it, pass --new-classes.")
        else:
            first, first_label = written.setdefault(found[0].id, (entry, label))
            if first_label != label and not entry.vote:
                faults.append(f"{entry.where}: '{entry.path}' is '{label}' here, but '{first_label}' in {first.where}.")
            votes[found[0].digest].append((found[0], label))
    if faults:
        raise AlkitError("Nothing was imported, because of:\n  " + listing(faults, _SHOWN, "\n  "))

    answers, disagreements = {}, []
    for cast in votes.values():
        image, given = cast[0][0], sorted({label for _, label in cast} - {SKIP})
        if len(given) > 1:
            disagreements.append(f"{' = '.join(dict.fromkeys(copy.path for copy, _ in cast))}: {' or '.join(given)}")
        elif given or image.label in ("", SKIP):  # A skip never erases a label.
            answers[image] = given[0] if given else SKIP
    return answers, disagreements


keep_old_names(__name__)
