"""Config files by name: the presets that install with alkit, or the user's own."""

from importlib.resources import files
from pathlib import Path

from alkit.errors import AlkitError, suggestion


def presets() -> dict[str, Path]:
    root = Path(str(files("alkit.conf")))
    return {path.relative_to(root).with_suffix("").as_posix(): path for path in sorted(root.rglob("*.yaml"))}


def config_path(name: str) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if preset := presets().get(name.removesuffix(".yaml")):
        return preset
    raise AlkitError(f"'{name}' is neither a config file nor a preset. {suggestion(name, presets())}")
