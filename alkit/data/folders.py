"""Finding the images in a folder, and which of them can be used."""

import json
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from alkit.data.images import SUFFIXES, BadImage, open_image
from alkit.errors import AlkitError, listing
from alkit.io import console
from alkit.io.files import cache_folder, digest, existing, file_digest, write_text

_JUNK_FOLDERS = {"__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN"}


class FileInfo(NamedTuple):
    stamp: str
    """Size and time of change: while they stay the same, the file is not read again."""
    digest: str
    problem: str
    """Why the file cannot be used; empty if it can."""


def list_images(root: Path) -> list[str]:
    """The sorted relative paths of all image files. Hidden entries and links back up the tree are left out."""
    if not existing(root, "The image folder").is_dir():
        raise AlkitError(f"{root} is a file, not a folder of images.")
    found: list[str] = []

    def visit(folder: Path, prefix: str, real: Path, above: tuple[Path, ...]) -> None:
        if any(seen.is_relative_to(real) for seen in above):
            return
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _JUNK_FOLDERS:
                    continue
                if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                    visit(Path(entry), f"{prefix}{entry.name}/", Path(entry).resolve(), (*above, real))
                elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
                    found.append(prefix + entry.name)

    visit(root, "", root.resolve(), ())
    # Python keeps bytes that are not UTF-8 as surrogates, which no CSV file or database can hold.
    unnamed = {path for path in found if path.encode(errors="ignore").decode() != path}
    if unnamed:
        console.warn(f"Skipped files whose names are not UTF-8: {listing(sorted(map(ascii, unnamed)))}")
    return sorted(set(found) - unnamed)


def stamp(path: str | Path) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"


def survey(root: Path, paths: Sequence[str], known: Mapping[str, FileInfo]) -> dict[str, FileInfo]:
    """Hash and test-decode each file that is new or has changed since `known`."""

    def examine(path: str) -> FileInfo:
        try:
            open_image(root / path, side=32)
            return FileInfo(stamps[path], file_digest(root / path), "")
        except BadImage as error:
            return FileInfo(stamps[path], "", str(error))

    stamps = {path: stamp(os.path.join(root, path)) for path in paths}
    changed = [p for p in paths if p not in known or known[p].stamp != stamps[p] or known[p].problem]
    fresh = {}
    with console.progress("checking files", len(changed)) as advance, ThreadPoolExecutor(cores()) as threads:
        for path, info in zip(changed, threads.map(examine, changed)):
            fresh[path] = info
            advance(1)
    return {path: fresh.get(path) or known[path] for path in paths}


def warn_of_bad_files(files: Mapping[str, FileInfo]) -> None:
    if bad := [f"{path}: {info.problem}" for path, info in files.items() if info.problem]:
        console.warn(f"Skipped {len(bad):,} unusable file(s):\n  " + listing(bad, 20, "\n  "))


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_images(root: Path) -> dict[str, str]:
    """The content hash of each image that can be decoded; the others are listed. The survey is cached."""
    record = cache_folder("surveys") / f"{digest(root.resolve())}.json"
    with FileLock(record.with_suffix(".lock")):
        try:
            known = {path: FileInfo(*info) for path, info in json.loads(record.read_bytes()).items()}
        except (OSError, ValueError, TypeError):
            known = {}
        files = survey(root, list_images(root), known)
        if files != known:
            write_text(record, json.dumps(files))
    warn_of_bad_files(files)
    return {path: info.digest for path, info in files.items() if not info.problem}
