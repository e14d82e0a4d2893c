"""Turning jsonargparse's complaints into ours."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from alkit.config.registry import last_name
from alkit.config.values import in_words
from alkit.errors import AlkitError

# What people who come from other tools type first.
_MEANT = {
    **dict.fromkeys(("epochs", "max_epochs", "num_epochs"), "model.train.epochs"),
    **dict.fromkeys(("lr", "learning_rate"), "model.train.lr"),
    **dict.fromkeys(("gpus", "device"), "trainer.devices"),
    **dict.fromkeys(("output", "out_dir", "output_dir"), "out"),
    "batch_size": "model.train.batch_size",
    "dataset": "data",
    "arch": "model.backbone",
    "seed_everything": "seed",
}
_UNKNOWN = re.compile(r"(?i)(?:unrecognized arguments: --|Option '|Key ')([\w.-]+)(?:\s|$|=|' is not)")


def user_error(error: BaseException, command: str, options: Mapping[str, Any] | None = None) -> AlkitError:
    """Our own message if jsonargparse wrapped one, else its message. `options` has the type of each flag."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, AlkitError):
            return AlkitError(str(cause))
        cause = cause.__cause__ or cause.__context__
    text = str(error).replace(".init_args", "")
    return AlkitError(f"{_plainly(text, options or {}) or text}\nSee `alkit {command} --help`.")


def _plainly(text: str, options: Mapping[str, Any]) -> str | None:
    inside = re.findall(r'Parser key "([\w.]+)"', text)
    if unknown := _UNKNOWN.search(text):
        flag = ".".join([*inside, unknown[1]])
        return f"There is no option --{flag}. {_nearest(flag, list(options))}".strip()
    flag, given = ".".join(inside), re.findall(r"(?:Given|Got) value: (.*)", text)
    if missing := re.search(r"class_path '([\w.]+)':\s+the following arguments are required: (.*)", text):
        needed = " and ".join(f"--{flag}.{name}" for name in missing[2].split(", "))
        return f"--{flag} {last_name(missing[1])} needs {needed}."
    if given and options.get(flag) and (expected := in_words(options[flag])):
        return f"--{flag} takes {expected}, got '{given[-1]}'."
    if given and "Union subtypes" in text:
        # Of the dump of all types, keep what is particular to this value.
        causes = [line for line in re.findall(r"- (.*)", text) if not line.startswith("Expected a <")]
        words = re.findall(r"[\w-]+", ", ".join(re.findall(r"Expected a typing.Literal\[(.*)]", text)))
        if words:
            return f"--{flag} takes one of {', '.join(dict.fromkeys(words))}, got '{given[-1]}'."
        if any("dot import path" in cause for cause in causes):
            return f"--{flag}: '{given[-1]}' is neither a known class nor a class path such as my_module.MyClass."
        if not causes:
            return f"--{flag} cannot be '{given[-1]}'."
        if deeper := re.search(r"Problem with given class_path.*?(?=\n\s+- Expected|\n\s+Given value)", text, re.S):
            return f"--{flag}: {' '.join(deeper[0].split())}"
    return None


def _nearest(flag: str, known: list[str]) -> str:
    flag = flag.replace("-", "_")
    last = flag.rpartition(".")[2]
    same_end = sorted((name for name in known if f".{name}".endswith(f".{last}")), key=lambda name: name != flag)
    ends = {name.rpartition(".")[2]: name for name in reversed(known)}
    close = get_close_matches(flag, known, 1, 0.85) or [ends[end] for end in get_close_matches(last, ends, 1, 0.75)]
    found = list(dict.fromkeys([*(name for name in [_MEANT.get(last)] if name in known), *(same_end or close)]))
    return f"Did you mean {' or '.join(f'--{name}' for name in found[:3])}?" if found else ""
