"""Telling, without reading a file, that it has not changed."""

import os
import time
from pathlib import Path

_SETTLED = 2 * 10**9
"""Some file systems count time in steps of two seconds, so a younger file could change again unnoticed."""


def change_mark(path: str | Path) -> str:
    """It also changes when a file is replaced by one of the same size and time, or is copied."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}:{status.st_ctime_ns}"


def changed_at(mark: str) -> float:
    """When the file of a `change_mark` took its place, in seconds."""
    return int(mark.rstrip("?").rpartition(":")[2] or 0) / 1e9


def lasting(mark: str) -> str:
    """The mark to store. That of a file which has only just changed will match nothing."""
    return mark if abs(time.time_ns() - changed_at(mark) * 1e9) > _SETTLED else f"{mark}?"
