"""Config files by name: the presets that install with alkit, or the user's own."""

from importlib.resources import files
from pathlib import Path

from alkit.errors import AlkitError, suggestion


def presets(first_release: bool = False) -> dict[str, Path]:
    """With `first_release`, those that have been corrected since are as they were, for the runs of that time."""
    root = Path(str(files("alkit.conf")))
    found = {path.relative_to(root).with_suffix("").as_posix(): path for path in sorted(root.glob("*/*.yaml"))}
    earlier = {name: root / "first_release" / f"{name}.yaml" for name in found if first_release}
    return found | {name: path for name, path in earlier.items() if path.exists()}


def config_path(name: str, first_release: bool = False) -> Path:
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if preset := presets(first_release).get(name.removesuffix(".yaml")):
        return preset
    raise AlkitError(f"'{name}' is neither a config file nor a preset. {suggestion(name, presets())}")
