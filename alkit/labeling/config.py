"""A project's options: the strategy, model and Trainer options of `alkit fit`, with other defaults."""

from argparse import ArgumentError
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import ArgumentParser

from alkit.config import registry, trust
from alkit.config.complaints import user_error
from alkit.config.options import ModelOptions
from alkit.config.parsing import arranged, names_strategy, prepare_parsing
from alkit.config.stored import check_trainer, import_named_code, trainer_key
from alkit.errors import AlkitError
from alkit.loop.resolution import resolve
from alkit.models import hub
from alkit.strategy import FOR_TAGS, Strategy

DEFAULT_STRATEGY = "inlier_herding"
DEFAULT_BACKBONE = "facebook/dinov2-small"
DEFAULT_ASPECT = "squash"
"""Of new projects. Those of the first release go on cutting their pictures."""


@dataclass
class ProjectConfig:
    strategy: Strategy
    model: ModelOptions
    seed: int
    filter: bool
    trainer: dict[str, Any]

    def for_task(self, tags: bool) -> "ProjectConfig":
        """With tags, their strategy stands in for the default. That is not stored, so a conversion can be undone."""
        is_default = type(self.strategy) is registry.find("strategies", DEFAULT_STRATEGY)
        return replace(self, strategy=registry.find("strategies", FOR_TAGS)()) if tags and is_default else self

    def resolved_model(self, features: bool = False, tags: bool = False) -> ModelOptions:
        """With `features`, the user's own embeddings stand in for a backbone."""
        model = self.model
        if features and model.backbone == DEFAULT_BACKBONE:
            model = replace(model, backbone=None)
        return resolve(model, self.strategy, filter=self.filter, features=features, flippable=True, tags=tags)


def parse_config(
    args: Sequence[str], saved: dict[str, Any] | None = None, command: str = "init", project: Path | None = None
) -> ProjectConfig:
    """The saved options, or the defaults, overridden by flags. Saved ones run no code without consent."""
    return _parse(args, saved, command, project or Path("."))[0]


def _parse(args: Sequence[str], saved: Any, command: str, project: Path) -> tuple[ProjectConfig, dict[str, Any]]:
    """Also returns the Trainer's options as plain data."""
    if saved is None:
        return _parsed(args, {"strategy": DEFAULT_STRATEGY, "model": {"aspect": DEFAULT_ASPECT}}, command)
    parts = {"strategy": dict, "model": dict, "trainer": dict, "seed": int, "filter": bool}
    if not (isinstance(saved, dict) and all(isinstance(value, parts.get(key, ())) for key, value in saved.items())):
        raise AlkitError(f"The options of {project} are damaged.")
    import_named_code(saved, project)
    check_trainer(saved.get("trainer", {}), project)
    with trust.opening(project):
        parsed = _parsed([], deepcopy(saved), command)
    return _parsed(args, deepcopy(saved), command) if args else parsed


def _parsed(args: Sequence[str], start: dict[str, Any], command: str) -> tuple[ProjectConfig, dict[str, Any]]:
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
        parsed = parser.parse_args(arranged(args, start, options))
        made = parser.instantiate(parsed)
    except (ArgumentError, TypeError, ValueError) as error:
        raise user_error(error, command, options) from error
    trainer = yaml.safe_load(parser.dump(parsed))["trainer"] if parsed.trainer else {}
    return ProjectConfig(made.strategy, made.model, made.seed, made.filter, made.trainer), trainer


def checked_config(
    args: Sequence[str],
    saved: dict[str, Any] | None,
    command: str,
    project: Path | None = None,
    features: bool = False,
    tags: bool = False,
) -> dict[str, Any]:
    """The options as plain data that holds in any working folder, once they are known to work together."""
    project = project or Path(".")
    config, trainer = _parse(args, saved, command, project)
    model, folder = config.model, Path(config.model.backbone or "").expanduser()
    config.model = replace(
        model,
        backbone=str(folder.resolve())
        if model.backbone and folder.is_dir() and hub.is_pretrained(model.backbone)
        else model.backbone,
        weights=model.weights and str(Path(model.weights).expanduser().resolve()),
    )
    (config if names_strategy(args) else config.for_task(tags)).resolved_model(features, tags)
    if {"devices", "num_nodes", "strategy"} & config.trainer.keys():
        raise AlkitError("A project trains on one device, so it takes no trainer.devices, num_nodes or strategy.")
    if trainer:
        trust.allow(trainer_key(trainer, project))
    return registry.describe(config) | {"trainer": trainer}
