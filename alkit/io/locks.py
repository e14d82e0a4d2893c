"""Locks between processes, which no kill leaves behind."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from alkit.errors import AlkitError
from alkit.io import console

LEASE = 15.0
"""Without flock, a holder renews a marker file. After so many seconds without renewal, it is taken to be dead."""
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP}


def _acquire(path: Path, timeout: float) -> BaseFileLock:
    lock: BaseFileLock = FileLock(path, fallback_to_soft=False, thread_local=False)
    try:
        lock.acquire(timeout)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        lock = SoftFileLease(f"{path}.lease", lease_duration=LEASE, thread_local=False)
        lock.acquire(timeout if timeout < 0 else timeout + 1.5 * LEASE)
    return lock


@contextmanager
def waiting_lock(path: Path, work: str) -> Iterator[None]:
    """Hold a cache entry's lock, and say so if that takes a while. `work` is what its holder does."""
    try:
        lock = _acquire(path, 1)
    except Timeout:
        console.say(f"Waiting for another process that is {work} (it holds {path}).")
        lock = _acquire(path, -1)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def exclusive(folder: Path, remedy: str) -> Iterator[None]:
    """Hold a folder's lock, or refuse."""
    try:
        lock = _acquire(folder / ".lock", 0)
    except Timeout:
        raise AlkitError(f"Another process is writing to {folder}. {remedy}") from None
    try:
        yield
    finally:
        lock.release()
