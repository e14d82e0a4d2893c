"""Ranking a project's pictures by a text, by examples, or by a class."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from alkit.data.folders import survey
from alkit.data.inputs import FileInputs
from alkit.errors import AlkitError, suggestion
from alkit.labeling.class_names import fold
from alkit.labeling.database import Image, connect
from alkit.labeling.finder import Finder
from alkit.labeling.formats.entry import Entry

if TYPE_CHECKING:
    from torch import Tensor

    from alkit.labeling.learning import Learning
    from alkit.labeling.space import Space


class Hit(NamedTuple):
    """A picture that a search found. Scores compare only within one search."""

    path: str
    score: float


def by_text(space: "Space", text: str) -> "Tensor":
    from alkit.features.text_scores import prompt

    if not (text := " ".join(text.split())):
        raise AlkitError("The text to search for is empty.")
    # The model knows captions best, so a few bare words become one.
    bare = len(text.split()) < 5 and not text.lower().startswith(("a ", "an ", "the ", "photo"))
    return space.text_scores.scores(prompt(text) if bare else text)


def by_examples(learning: "Learning", files: Sequence[Image], like: Sequence[str | Path]) -> tuple["Tensor", list[int]]:
    """Also returns the examples' own rows. Each is a path in the image folder, or any file."""
    space, rows, outside = learning.space, [], []
    row_of, finder = {content: row for row, content in enumerate(space.digests)}, Finder(files, space.root)
    for example in like:
        entry, file = Entry("", str(example), ""), Path(example).expanduser().absolute()
        found = [image for image in finder.find(entry) if not image.problem]
        if len(found) == 1 and (found[0].path == entry.path or not file.is_file()):
            content = found[0].digest
        elif not file.is_file():
            raise AlkitError(f"'{example}' is neither one image of the project nor a file.{finder.hint(entry)}")
        elif (info := survey(file.parent, [file.name], {})[file.name]).problem:
            raise AlkitError(f"Cannot use {example}: {info.problem}.")
        else:
            content = info.digest
        if content in row_of:
            rows.append(row_of[content])
        elif space.own:
            raise AlkitError(f"This project runs on your own features, and has none for {example}.")
        else:
            outside.append((str(file), content))
    paths, digests = zip(*outside) if outside else ((), ())
    features = space.features_of(FileInputs(space.root, paths, space.files.side, digests)) if outside else None
    return space.likeness(rows, features), rows


def by_class(learning: "Learning", name: str) -> "Tensor":
    import torch

    number = next(
        (n for key in (str, fold) for n, known in enumerate(learning.classes) if key(known) == key(name)), None
    )
    if number is None:
        raise AlkitError(f"Unknown class '{name}'. {suggestion(name, learning.classes)}")
    if not any(image.label == learning.classes[number] for image in learning.images):
        return learning.space.text_scores.scores(learning.texts()[number])
    round, learning.predictor = learning.fit()
    return learning.probabilities(round, torch.arange(len(learning.images)))[:, number]


def hits(
    learning: "Learning", text: str | None, like: Sequence[str | Path], name: str | None, top: int, labeled: bool
) -> list[Hit]:
    """As `Project.search`."""
    with connect(learning.database) as db:
        files, audited, own = db.images(), db.audited(), list[int]()
    if like:
        scores, own = by_examples(learning, files, like)
    else:
        scores = by_class(learning, name or "") if text is None else by_text(learning.space, text)
    hidden = set() if labeled else {image.id for image in files if image.label} | audited
    ranked = ((row, learning.images[row]) for row in scores.argsort(descending=True, stable=True).tolist())
    found = (Hit(i.path, round(float(scores[row]), 4)) for row, i in ranked if i.id not in hidden and row not in own)
    return list(islice(found, top))
