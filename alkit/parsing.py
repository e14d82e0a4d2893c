"""Getting jsonargparse ready for alkit's command lines, and turning its complaints into ours."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import yaml
from jsonargparse import set_parsing_settings

from alkit import registry
from alkit.errors import AlkitError
from alkit.presets import config_path
from alkit.strategy import Strategy
from alkit.tables import read_text

_PLUGINS: dict[str, registry.Kind] = {"--strategy": "strategies", "--data": "datamodules"}


def prepare_parsing(kinds: Iterable[registry.Kind]) -> None:
    set_parsing_settings(docstring_parse_attribute_docstrings=True)
    for kind in kinds:
        registry.load_all(kind)  # jsonargparse finds short names among the classes that have been imported.


def arranged(args: Sequence[str], saved: dict[str, Any] | None = None) -> list[str]:
    """The arguments in the order in which they override: `saved`, configs and presets, classes, options.

    jsonargparse lets a later config override earlier flags, and wants a class before its options.
    """
    groups: list[list[str]] = []
    for arg in args:
        if arg.startswith("--") or arg in ("-c", "-h") or not groups:
            groups.append([arg] if arg.startswith("--print_config") else arg.split("=", 1))
        else:
            groups[-1].append(arg)
    configs, classes, options = [saved] if saved else [], [], []
    for flag, *values in groups:
        if flag in ("--config", "-c") and len(values) == 1:
            configs.append(_read_config(values[0]))
        elif flag in _PLUGINS or re.fullmatch(r"--strategy(\.base)+", flag):
            _class_of(_PLUGINS.get(flag, "strategies"), values[0] if values else None)
            classes.append([flag, *values])
        else:
            options += [flag, *values]

    result, strategy = [], None
    for config in configs:
        _class_of("datamodules", config.get("data"))
        strategy = _class_of("strategies", config.get("strategy")) or strategy
        result += ["--config", yaml.safe_dump(config, default_flow_style=True, width=sys.maxsize)]
    for flag, *values in sorted(classes, key=lambda group: group[0].count(".")):
        # A config's options for one strategy must not leak into another that has options of the same names.
        unrelated = flag == "--strategy" and strategy and values and not _related(values[0], strategy)
        result += ["--strategy:discard" if unrelated else flag, *values]
    return result + options


def _read_config(name: str) -> dict[str, Any]:
    path = config_path(name)
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise AlkitError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise AlkitError(f"{path} must hold options, as `alkit fit --print_config` writes them.")
    return content


def _class_of(kind: registry.Kind, value: Any) -> type | None:
    """The class that a flag or config names. jsonargparse would only say that it expected an import path."""
    name = value.get("class_path") if isinstance(value, dict) else value
    if isinstance(name, str) and re.fullmatch(r"[\w.-]+", name) and not name.endswith((".yaml", ".yml", ".json")):
        return registry.find(kind, name)
    return None


def _related(name: str, other: type) -> bool:
    """Whether two strategies have a base class of their own in common, as tbu and semi do."""
    bases = set(getattr(_class_of("strategies", name), "__mro__", ()))
    return bool(bases & set(other.__mro__) - set(Strategy.__mro__))


def user_error(error: BaseException, command: str) -> AlkitError:
    """Our own message if jsonargparse wrapped one, else its message."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, AlkitError):
            return AlkitError(str(cause))
        cause = cause.__cause__ or cause.__context__
    return AlkitError(f"{str(error).replace('.init_args', '')}\nSee `alkit {command} --help`.")
