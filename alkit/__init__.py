"""Open-set active learning for image classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from alkit.data.datamodule import OpenSetDataModule, Source, Subset
    from alkit.errors import AlkitError
    from alkit.labeling.project import Project
    from alkit.loop.experiment import Experiment
    from alkit.loop.saved_model import load_model
    from alkit.options import ModelOptions, Pretraining, Schedule
    from alkit.round import Answers, Round
    from alkit.selection import select
    from alkit.strategy import Recipe, Strategy
    from alkit.training.objective import Objective, Step

__all__ = [
    "AlkitError",
    "Answers",
    "Experiment",
    "ModelOptions",
    "Objective",
    "OpenSetDataModule",
    "Pretraining",
    "Project",
    "Recipe",
    "Round",
    "Schedule",
    "Source",
    "Step",
    "Strategy",
    "Subset",
    "load_model",
    "select",
]

# Imported on first use, so that `alkit --help` loads no torch and `alkit.select` no Lightning.
_HOMES = {
    "data.datamodule": ("OpenSetDataModule", "Source", "Subset"),
    "errors": ("AlkitError",),
    "labeling.project": ("Project",),
    "loop.experiment": ("Experiment",),
    "loop.saved_model": ("load_model",),
    "options": ("ModelOptions", "Pretraining", "Schedule"),
    "round": ("Answers", "Round"),
    "selection": ("select",),
    "strategy": ("Recipe", "Strategy"),
    "training.objective": ("Objective", "Step"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"alkit.{module}"), name)
    raise AttributeError(f"module 'alkit' has no attribute {name!r}")
