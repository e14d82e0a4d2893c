"""Whether a project's model.pt is the one that its labels, options and backbone would give now."""

import zipfile
from pathlib import Path
from typing import Any

from alkit.config.fingerprints import made_from
from alkit.config.stored import import_named_code, model_code
from alkit.io import console
from alkit.io.files import file_digest, set_aside
from alkit.io.outputs import is_model_file
from alkit.labeling.database import Database


def sources(config: dict[str, Any], project: Path) -> dict[str, str]:
    """Fingerprints of the files and code that the model's options name."""
    if model_code(config["model"]):
        import_named_code({"model": config["model"]}, project)
    return made_from(config["model"])


def is_current(db: Database, model: Path) -> bool:
    record = db.get("model") or {}
    if not (model.is_file() and db.model_inputs(db.images()).items() <= record.items()):
        return False
    then = record["made_from"]
    same_sources = all(then.get(flag, now) == now for flag, now in sources(db.get("config"), model.parent).items())
    return same_sources and record["file"] == file_digest(model)


def make_room(model: Path) -> None:
    """Before saving: a link, or a whole file of someone else's, is not ours to replace."""
    if model.is_symlink() or (model.is_file() and zipfile.is_zipfile(model) and not is_model_file(model)):
        console.warn(f"{model} was not the project's own, and is kept as {set_aside(model, 'yours')}.")
