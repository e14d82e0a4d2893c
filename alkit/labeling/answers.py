"""Matching the answers in a file to a project's pictures and classes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from alkit.errors import AlkitError, listing
from alkit.labeling.class_names import ClassNames, fold as fold, with_classes as with_classes
from alkit.labeling.database import SKIP, Image
from alkit.labeling.finder import Finder
from alkit.labeling.formats.entry import Entry
from alkit.labeling.old_files import Moves
from alkit.moved import keep_old_names

_SHOWN = 20
"""Faults that a refusal lists. Reading stops there, so that a wrong file is refused quickly."""


def match(
    entries: Iterable[Entry],
    images: Sequence[Image],
    classes: Sequence[str] | ClassNames,
    root: Path,
    moves: Moves | None = None,
    unmatched: list[str] | None = None,
) -> tuple[dict[Image, str], list[str]]:
    """The label of each answered picture, and the disagreements that were left out. Any fault refuses it all.

    Args:
        entries: They are read once, and not kept.
        images: The project's.
        classes: Their names, or a reader of names.
        root: The image folder.
        moves: For a file from before pictures moved.
        unmatched: If given, it collects the paths that are no image's, which are then no fault.
    """
    finder = Finder(moves.with_left_paths(list(images)) if moves else images, root)
    names = classes if isinstance(classes, ClassNames) else ClassNames(classes)
    faults: list[str] = []
    written: dict[str, tuple[str, str]] = {}
    votes: dict[int, dict[str, list[Image]]] = defaultdict(dict)
    for entry in entries:
        if len(faults) > _SHOWN:
            faults[-1] = "and more."
            break
        if (label := names.resolve(entry.label, entry.from_table)) == "":
            continue
        found, where, shown = finder.find(entry), entry.where, entry.path[:300]
        if not found and unmatched is not None:
            unmatched.append(entry.path)
        elif not found:
            faults.append(
                f"{where}: there is no image '{shown}' in {root}.{finder.hint(entry) if len(faults) < 5 else ''}"
            )
        elif len(found) > 1:
            faults.append(f"{where}: '{shown}' could be {listing([image.path for image in found[:9]])}.")
        elif label is None:
            faults.append(f"{where}: {names.why_unknown(entry.label)}")
        elif (image := moves.meant(entry, found[0], label) if moves else found[0]) is None:
            faults.append(
                f"{where}: '{shown}' has become another picture. Say which one the file means: --paths old for the "
                "picture that was there before, or --paths new."
            )
        else:
            first_where, first_label = written.setdefault(image.path, (where, label))
            if first_label != label and not entry.vote:
                faults.append(f"{where}: '{shown}' is '{label}' here, but '{first_label}' in {first_where}.")
            if len(cast := votes[image.id].setdefault(label, [])) < 3 and image not in cast:  # Enough to name.
                cast.append(image)
    if faults:
        raise AlkitError("Nothing was imported, because of:\n  " + "\n  ".join(faults))

    answers, disagreements = {}, []
    for by_label in votes.values():
        copies, given = [copy for cast in by_label.values() for copy in cast], sorted(by_label.keys() - {SKIP})
        image = copies[0]
        if len(given) > 1:
            disagreements.append(f"{' = '.join(dict.fromkeys(copy.path for copy in copies))}: {' or '.join(given)}")
        elif given or image.label in ("", SKIP):  # A skip never erases a label.
            answers[image] = given[0] if given else SKIP
    return answers, disagreements


keep_old_names(__name__)
