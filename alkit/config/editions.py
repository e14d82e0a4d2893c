"""Corrections that would change a run's results apply to new runs. One that was begun earlier ends as it began."""

from typing import Any

EDITION = 2
"""Stored in run.json; a run without it has edition 1.

2: class folders' other spellings, leaks and contradictions, and pretrained models' own preprocessing; the kernel
learner and inlier_herding for rare classes; other weights for each call of round.network; the land mammals
as Tiny ImageNet's inliers.
"""


def tells_apart(options: dict[str, Any]) -> bool:
    """Whether a run with these options is another method, or has other classes, in edition 1."""
    standard_tiny = str(options.get("data")).endswith(".tiny_imagenet") and options.get("data.inliers") is None
    herding = any(str(value).endswith(".inlier_herding") for value in options.values())
    return standard_tiny or herding or options.get("model.learner") == "kernel"
