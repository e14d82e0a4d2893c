"""Writing files so that a crash leaves the old version or the new one, never a part."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from alkit.errors import AlkitError


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with suppress(OSError):  # On a read-only disk even this fails, and would hide the error above.
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def sweep(folder: Path) -> None:
    """Remove what killed writers left behind. Call it only while holding the folder's lock."""
    for partial in folder.glob(".*.partial"):
        partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(folder: Path, remedy: str) -> Iterator[None]:
    """Hold a folder's lock, or refuse at once. The system releases it however the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise AlkitError(f"Another process is writing to {folder}. {remedy}") from None
    try:
        sweep(folder)
        yield
    finally:
        lock.release()


def cache_folder(kind: str) -> Path:
    """Where results that can be rebuilt are kept: $ALKIT_CACHE, by default ~/.cache/alkit."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "alkit"
    folder = Path(os.environ.get("ALKIT_CACHE") or default).expanduser() / kind
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AlkitError(
            f"Cannot create the cache folder {folder}: {error.strerror}. Set ALKIT_CACHE to a writable folder."
        ) from error
    return folder


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def existing(path: str | Path, what: str) -> Path:
    """The path with ~ expanded, or an error that says what is missing."""
    found = Path(path).expanduser()
    if not found.exists():
        raise AlkitError(f"{what} does not exist: {found}")
    return found
