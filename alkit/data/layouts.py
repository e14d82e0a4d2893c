"""What the top folders of a data set stand for: classes, the parts of a split, or a heap without labels."""

import re
from collections.abc import Iterable

_PARTS = {
    "train": r"train(ing)?",
    "test": r"test(ing)?",
    "val": r"val(id(ation|ate)?)?|dev|eval(uation)?",
}
_UNLABELED = r"unlabell?ed|unsorted|unclassified|unannotated|no[ _-]?labels?|to[ _-]?label"


def part_of(folder: str) -> str | None:
    """train, test or val, if the folder is named like one of them: Train, valid, seg_test, training_set."""
    for part, word in _PARTS.items():
        if re.fullmatch(rf"(?i)(seg_|images?[ _-])?({word})([ _-]?(set|data|images?|imgs|split|\d+))?", folder):
            return part
    return None


def split_folders(paths: Iterable[str]) -> dict[str, str]:
    """The part that each split folder holds. Such a folder has class folders in it, unlike a class named train."""
    nested = {path.partition("/")[0] for path in paths if path.count("/") > 1}
    return {folder: part for folder in sorted(nested) if (part := part_of(folder))}


def is_unlabeled(folder: str) -> bool:
    """Whether a folder's name says that its images have no class yet."""
    return bool(re.fullmatch(rf"(?i)_*({_UNLABELED})([ _-]?(data|images?))?_*", folder))
