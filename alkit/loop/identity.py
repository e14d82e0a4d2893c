"""Which options make a run what it is, and which only say where and for how long it runs."""

import inspect
from typing import Any

from lightning import Trainer

from alkit.registry import describe
from alkit.training.lightning_engine import OWNED

_FREE = {"rounds", "out", "model.parallel", "model.compile"} | {
    f"trainer.{name}"
    for name in (
        *("accelerator", "strategy", "devices", "num_nodes", "sync_batchnorm", "plugins"),
        *("logger", "log_every_n_steps", "profiler", "default_root_dir"),
    )
}


def trainer_config(options: dict[str, Any]) -> dict[str, Any]:
    """All Trainer options that a user can set, as plain data."""
    defaults = {name: p.default for name, p in inspect.signature(Trainer).parameters.items() if name not in OWNED}
    return defaults | describe(options)


def identity(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The options that must not change when a run continues, under the names of their flags."""
    flat: dict[str, Any] = {}
    for name, value in config.items():
        key = prefix.rstrip(".") if name in ("init_args", "class_path") else prefix + name
        if key in _FREE:
            continue
        if isinstance(value, dict):
            flat |= identity(value, f"{key}.")
        else:
            # Python callers write 0 where the command line gives 0.0.
            flat[key] = int(value) if isinstance(value, float) and value.is_integer() else value
    return flat


def differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    """Options that only one side has come from another class, which differs itself, or a later release."""
    return [f"{key} was {old[key]!r}, is {value!r}" for key, value in new.items() if old.get(key, value) != value]
