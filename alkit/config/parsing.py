"""Getting jsonargparse ready for alkit's command lines, and turning its complaints into ours."""

import inspect
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import yaml
from jsonargparse import set_parsing_settings

from alkit.config import registry
from alkit.config.presets import config_path
from alkit.errors import AlkitError
from alkit.io.tables import read_text

_PLUGINS: dict[str, registry.Kind] = {"strategy": "strategies", "data": "datamodules"}
_NO_OPTIONS = ("alkit.strategy", registry.__name__)
"""Where the base classes are that all strategies share, and that give them no option in common."""


def prepare_parsing(kinds: Iterable[registry.Kind]) -> None:
    set_parsing_settings(docstring_parse_attribute_docstrings=True)
    for kind in kinds:
        registry.load_all(kind)  # jsonargparse finds short names among the classes that have been imported.


def arranged(args: Sequence[str], defaults: dict[str, Any]) -> list[str]:
    """The arguments in the order in which they override: `defaults`, configs and presets, then flags.

    jsonargparse lets a later config override earlier flags, wants a class before its options, and carries
    options and even defaults over when the class changes. So it is only ever shown the class that wins.
    """
    groups: list[list[str]] = []
    for arg in args:
        if arg.startswith("--") or arg in ("-c", "-h") or not groups:
            groups.append([arg] if arg.startswith("--print_config") else arg.split("=", 1))
        else:
            groups[-1].append(arg)
    configs, flags, bases, options = [dict(defaults)], {}, [], []
    for flag, *values in groups:
        if flag in ("--config", "-c") and len(values) == 1:
            configs.append(_read_config(values[0]))
        elif flag[2:] in _PLUGINS.keys() & defaults.keys() and len(values) == 1:
            flags[flag[2:]] = yaml.safe_load(values[0]) if values[0].startswith("{") else values[0]
        elif re.fullmatch(r"--strategy(\.base)+", flag) and values:
            _class_of("strategies", values[0])
            bases.append([flag, *values])
        else:
            options += [flag, *values]
    configs.append(flags)
    for key in _PLUGINS.keys() & defaults.keys():
        _settle_class(key, [config for config in configs if key in config])
    inline = (yaml.safe_dump(config, default_flow_style=True, width=sys.maxsize) for config in configs if config)
    return [*(f"--config={config}" for config in inline), *(arg for base in sorted(bases) for arg in base), *options]


def _settle_class(key: str, configs: list[dict[str, Any]]) -> None:
    """Give all configs the last class that is named. Options for another one stay if they mean the same to it."""
    kind = _PLUGINS[key]
    specs = [dict(c[key]) if isinstance(c[key], dict) else {"class_path": c[key]} for c in configs]
    name = [spec["class_path"] for spec in specs if "class_path" in spec][-1]
    final, current = _class_of(kind, name), None
    for config, spec in zip(configs, specs):
        current = _class_of(kind, spec.pop("class_path")) if "class_path" in spec else current
        arguments = spec.pop("init_args", None) or spec
        if current is not final:
            shared = set(final.__mro__) & set(getattr(current, "__mro__", ()))
            related = any(issubclass(c, registry.Configurable) and c.__module__ not in _NO_OPTIONS for c in shared)
            accepted = inspect.signature(final.__init__).parameters  # type: ignore[misc]
            arguments = {option: value for option, value in arguments.items() if related and option in accepted}
        config[key] = {"class_path": name, "init_args": arguments}


def _read_config(name: str) -> dict[str, Any]:
    path = config_path(name)
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except yaml.YAMLError as error:
        raise AlkitError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise AlkitError(f"{path} must hold options, as `alkit fit --print_config` writes them.")
    return content


def _class_of(kind: registry.Kind, name: Any) -> type:
    """jsonargparse would only say that it expected an import path."""
    found = registry.find(kind, str(name))
    if not (isinstance(found, type) and issubclass(found, registry.Configurable)):
        raise AlkitError(f"'{name}' is not a subclass of alkit.Strategy or alkit.OpenSetDataModule.")
    return found


def user_error(error: BaseException, command: str) -> AlkitError:
    """Our own message if jsonargparse wrapped one, else its message."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, AlkitError):
            return AlkitError(str(cause))
        cause = cause.__cause__ or cause.__context__
    return AlkitError(f"{str(error).replace('.init_args', '')}\nSee `alkit {command} --help`.")
