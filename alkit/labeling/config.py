"""A project's options: the strategy, model and Trainer options of `alkit fit`, with other defaults."""

from argparse import ArgumentError
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from jsonargparse import ArgumentParser

from alkit.config import registry
from alkit.config.complaints import user_error
from alkit.config.options import ModelOptions
from alkit.config.parsing import arranged, prepare_parsing
from alkit.errors import AlkitError
from alkit.loop.resolution import resolve
from alkit.models import hub
from alkit.strategy import Strategy

DEFAULT_BACKBONE = "facebook/dinov2-small"


@dataclass
class ProjectConfig:
    strategy: Strategy
    model: ModelOptions
    seed: int
    filter: bool
    trainer: dict[str, Any]

    def resolved_model(self) -> ModelOptions:
        return resolve(self.model, self.strategy, filter=self.filter, features=False, flippable=True)


def parse_config(args: Sequence[str], saved: dict[str, Any] | None = None, command: str = "init") -> ProjectConfig:
    """The saved options, or the defaults, overridden by flags."""
    prepare_parsing(["strategies"])
    parser = ArgumentParser(prog=f"alkit {command}", exit_on_error=False)
    parser.add_argument("--config", action="config")
    parser.add_argument("--strategy", type=Strategy)
    parser.add_class_arguments(ModelOptions, "model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--filter", type=bool, default=False)
    parser.add_argument("--trainer", type=dict[str, Any], default={})
    parser.set_defaults({"model.backbone": DEFAULT_BACKBONE, "model.frozen": True})
    options: dict[str, Any] = {"seed": int, "filter": bool}
    try:
        made = parser.instantiate(parser.parse_args(arranged(args, saved or {"strategy": "inlier_herding"}, options)))
    except (ArgumentError, TypeError, ValueError) as error:
        raise user_error(error, command, options) from error
    return ProjectConfig(made.strategy, made.model, made.seed, made.filter, made.trainer)


def checked_config(args: Sequence[str], saved: dict[str, Any] | None, command: str) -> dict[str, Any]:
    """The options as plain data that holds in any working folder, once they are known to work together."""
    config = parse_config(args, saved, command)
    model, folder = config.model, Path(config.model.backbone or "").expanduser()
    config.model = replace(
        model,
        backbone=str(folder.resolve())
        if model.backbone and folder.is_dir() and hub.is_pretrained(model.backbone)
        else model.backbone,
        weights=model.weights and str(Path(model.weights).expanduser().resolve()),
    )
    config.resolved_model()
    if {"devices", "num_nodes", "strategy"} & config.trainer.keys():
        raise AlkitError("A project trains on one device, so it takes no trainer.devices, num_nodes or strategy.")
    return registry.describe(config)
