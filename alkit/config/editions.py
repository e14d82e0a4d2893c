"""Corrections that would change a run's results apply to new runs. One that was begun earlier ends as it began."""

EDITION = 2
"""Stored in run.json; a run without it has edition 1.

2: class folders' other spellings, leaks and contradictions, and pretrained models' own preprocessing; the kernel
learner and inlier_herding for rare classes; other weights for each call of round.network.
"""
