"""Which code a stored project, run or model may name: what is installed, and what the user has named or allowed.

Consent is kept for each file's path in the cache, outside any folder that someone could send.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io.files import cache_folder, digest, existing, write_text

_opening: ContextVar[Path | None] = ContextVar("opening", default=None)
_later: list[str] = []
"""Admitted code's folders. They join sys.path once no stored name can reach them, for its later imports."""


def trust(path: str | Path) -> None:
    """Let stored projects, runs and models import a Python file or package, or a project use its Trainer options."""
    allow(str(existing(path, "The file").resolve()))


def allow(what: str) -> None:
    if not allowed(what):
        write_text(cache_folder("trusted") / digest(what), what)


def allowed(what: str) -> bool:
    return (cache_folder("trusted") / digest(what)).exists()


def admit(code: Path) -> None:
    """Before a file or package that is not installed is imported. Naming it oneself is consent."""
    code = code.resolve()
    if (source := _opening.get()) is None:
        allow(str(code))
    elif not allowed(str(code)):
        raise AlkitError(
            f"{source} names code that is not installed: {code}. It has not been run. "
            f"If it is yours, or you have read it, allow it with: alkit trust '{code}'"
        )


def local_code(module: str) -> Path | None:
    """The file or package in the working folder that a module's name leads to, unless an installed one comes first."""
    top = module.partition(".")[0]
    if _opening.get() and module in sys.modules:
        return None
    if _opening.get() and "__main__" in module.split("."):
        raise AlkitError(f"{_opening.get()} names the program {module}, which alkit does not run.")
    if top == "alkit":  # In a clone, the working folder holds it too.
        return None
    if not (here := PathFinder.find_spec(top, [os.getcwd()])) or top in sys.stdlib_module_names:
        return None
    if not _working_folder_leads() and PathFinder.find_spec(top, _installed()):
        return None
    return Path(next(iter(here.submodule_search_locations or []), here.origin or ""))


def _is_working_folder(entry: str) -> bool:
    return Path(entry).resolve() == Path.cwd()


def _installed() -> list[str]:
    return [entry for entry in sys.path if not _is_working_folder(entry)]


def _working_folder_leads() -> bool:
    return bool(sys.path) and _is_working_folder(sys.path[0])


@contextmanager
def opening(source: Path) -> Iterator[None]:
    """Within, names come from a stored file. Nothing can be imported from the working folder without `admit`."""
    hidden = [(place, entry) for place, entry in enumerate(sys.path) if _is_working_folder(entry)]
    sys.path[:], token = _installed(), _opening.set(source)
    try:
        yield
    finally:
        _opening.reset(token)
        for place, entry in hidden:
            sys.path.insert(place, entry)
        while _later:
            sys.path += {_later.pop()} - set(sys.path)


@contextmanager
def importing_from(folder: str) -> Iterator[None]:
    """For admitted code, which may import its neighbours. The folder comes last, so it hides no installed package."""
    if folder not in sys.path:
        sys.path.append(folder)
    token = _opening.set(None)
    try:
        yield
    finally:
        _opening.reset(token)
        if _opening.get():
            _later.append(sys.path.pop(sys.path.index(folder)))
