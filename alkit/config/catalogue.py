"""One line about each installed plugin, without paying for torch each time.

alkit's own plugins are read as text. Others have to be imported to know that they work, and that is remembered
until their files or the environment change.
"""

import ast
import os
import sys
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from pathlib import Path

from alkit.config import registry
from alkit.errors import AlkitError
from alkit.io.files import cache_folder, digest, write_text


def summaries(kind: registry.Kind, check: bool = False) -> dict[str, str | AlkitError]:
    """The first line of each plugin's docstring, or why it is broken. With `check`, all are imported now."""
    found: dict[str, str | AlkitError] = {}
    for name, entry in sorted(registry.installed(kind).items()):
        try:
            own = entry.module.startswith(f"alkit.{kind}.") and not check
            found[name] = ((own and _read(entry)) or _imported(kind, entry, check)).strip().partition("\n")[0]
        except AlkitError as error:
            found[name] = error
    return found


def _read(entry: EntryPoint) -> str | None:
    spec = find_spec(entry.module)
    tree = ast.parse(Path(spec.origin).read_bytes()).body if spec and spec.origin else []
    return next((ast.get_docstring(n) for n in tree if isinstance(n, ast.ClassDef) and n.name == entry.attr), None)


def _imported(kind: registry.Kind, entry: EntryPoint, again: bool) -> str:
    spec = find_spec(entry.module.partition(".")[0])
    folders = (spec and spec.submodule_search_locations) or []
    files = [*(file for folder in folders for file in sorted(Path(folder).rglob("*.py"))), spec and spec.origin]
    # Installing or removing a package changes its folder on sys.path.
    places = [place for place in [*files, *sys.path[1:]] if place and os.path.exists(place)]
    key = digest(kind, entry.name, entry.value, [(place, os.stat(place).st_mtime_ns) for place in places])
    record = cache_folder("plugins") / f"{key}.txt"
    if record.exists() and not again:
        return record.read_text(encoding="utf-8")
    about = registry.alias(kind, entry.name).__doc__ or ""
    write_text(record, about)
    return about
