"""Fingerprints of the files and the code that a model is made from, so that nothing derived outlives them."""

import ast
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from alkit.config.backbone_names import BUILT_IN, split_revision
from alkit.config.registry import import_path
from alkit.config.stored import model_code
from alkit.io.files import cache_folder, digest, file_digest, write_text
from alkit.io.marks import change_mark, lasting

_MODEL_FILES = (".json", ".safetensors", ".bin", ".pth", ".pt")
_FRAMEWORKS = {"alkit", "torch", "lightning", *sys.stdlib_module_names}


def made_from(model: dict[str, Any]) -> dict[str, str]:
    """A fingerprint for each of the model's options that names a file, a folder or code. Missing files have none."""
    found = {}
    backbone = split_revision(model.get("backbone") or BUILT_IN[0])[0]
    if backbone not in BUILT_IN and (folder := Path(backbone).expanduser()).is_dir():
        found["model.backbone"] = folder_fingerprint(folder)
    if model.get("weights") and (file := Path(model["weights"]).expanduser()).is_file():
        found["model.weights"] = _content(file)
    code = model_code(model)
    return found | {f"model.{key}": code_fingerprint(import_path(name)) for key, name in model.items() if name in code}


def folder_fingerprint(folder: Path) -> str:
    return digest([(file.name, _content(file)) for file in sorted(folder.iterdir()) if file.suffix in _MODEL_FILES])


def _content(file: Path) -> str:
    """Weights are large, so their hash is kept for as long as the file stays untouched."""
    mark = change_mark(file)
    record = cache_folder("digests") / digest(file.resolve(), mark)
    if record.exists():
        return record.read_text()
    content = file_digest(file)
    if lasting(mark) == mark:
        write_text(record, content)
    return content


def code_fingerprint(cls: type) -> str:
    """Of the modules that define a class, and of the user's own that those use. Comments and layout do not count."""
    waiting = [sys.modules.get(base.__module__) for base in getattr(cls, "__mro__", ())]
    defining, sources = set(waiting), {}
    while waiting:
        module = waiting.pop()
        file = str(vars(module).get("__file__")) if module else ""
        if not module or file in sources or module.__name__.partition(".")[0] in _FRAMEWORKS:
            continue
        if file.endswith(".py") and Path(file).is_file() and (module in defining or "-packages" not in file):
            sources[file] = _syntax(module)
            for value in list(vars(module).values()):
                waiting.append(value if isinstance(value, ModuleType) else inspect.getmodule(value))
    return digest(sorted(sources.values()))


def _syntax(module: ModuleType) -> str:
    tree = ast.parse(Path(module.__file__ or "").read_bytes())
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):  # Without docstrings.
            body[:] = [n for n in body if not (isinstance(n, ast.Expr) and isinstance(n.value, ast.Constant))]
    return ast.unparse(tree)
