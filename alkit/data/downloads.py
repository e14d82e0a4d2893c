"""Public data sets: where they are kept, and what to say when one cannot be fetched."""

import socket
from collections.abc import Callable
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import cache_folder
from alkit.io.locks import waiting_lock


def data_root(root: str | None, name: str) -> Path:
    """The user's folder for a data set, or else its place in the cache."""
    return Path(root).expanduser() if root else cache_folder("data") / name


def fetch(root: Path, present: Callable[[], bool], download: Callable[[], object], by_hand: str) -> None:
    """Download a data set unless it is there. `by_hand` says which files to put where."""
    if present():
        return
    root.mkdir(parents=True, exist_ok=True)
    with waiting_lock(root / ".download.lock", "downloading this data set"):  # Jobs of an array start together.
        if present():
            return
        console.say(f"Downloading into {root}.")
        timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(60)  # A compute node's firewall may never answer.
        try:
            download()
        except (OSError, RuntimeError) as error:
            reason = " ".join(str(error).split())[:200]
            raise AlkitError(f"The download failed ({reason}). To do it by hand, {by_hand}") from error
        finally:
            socket.setdefaulttimeout(timeout)
