"""Where each earlier name went. Old import paths and arguments keep working, and say so in a DeprecationWarning."""

import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

T = TypeVar("T", bound=Callable[..., Any])

# Below `alkit.`. A module's names went with it, except for those that have a line of their own, as module:name.
MOVED = {
    "console": "io.console",
    "data.views": "data.augmenter",
    "data.views:FeatureViews": "data.augmenter:FeatureAugmenter",
    "data.views:Views": "data.augmenter:Augmenter",
    "files": "io.files",
    "kernels.neighbours:neighbours": "kernels.neighbours:nearest_neighbours",
    "labeling.answers:read_entries": "labeling.formats.reading:read_entries",
    "labeling.onnx_export": "inference.onnx_export",
    "labeling.project:EXAMPLES": "labeling.location:EXAMPLES",
    "labeling.project:MISSING": "labeling.pictures:MISSING",
    "labeling.server": "labeling.web.server",
    "labeling.tools": "labeling.formats.label_studio",
    "labeling.tools:cvat_name": "labeling.formats.cvat:cvat_name",
    "labeling.tools:read_cvat": "labeling.formats.cvat:read_cvat",
    "labeling.tools:read_cvat_archive": "labeling.formats.cvat:read_cvat_archive",
    "labeling.tools:write_cvat": "labeling.formats.cvat:write_cvat",
    "loop.exhibits": "runs.artifacts",
    "loop.exhibits:batch_similarity": "loop.metrics:batch_similarity",
    "loop.exhibits:exhibits": "runs.artifacts:artifacts",
    "loop.identity": "runs.identity",
    "loop.recipe": "loop.resolution",
    "loop.saved_model": "inference.saved_model",
    "models.network:Blueprint": "models.network:EncoderSpec",
    "models.predictor:Members": "models.predictor:EnsemblePredictor",
    "options": "config.options",
    "parsing": "config.parsing",
    "parsing:user_error": "config.complaints:user_error",
    "presets": "config.presets",
    "registry": "config.registry",
    "reporting.report:report": "reporting.report:write_report",
    "reporting.runs:caveats": "reporting.caveats:caveats",
    "run_folder": "runs.folder",
    "seeds": "config.seeds",
    "tables": "io.tables",
    "tensor_files": "io.tensor_files",
    "training.engine": "training.engines.eager",
    "training.feature_bank": "features.bank",
    "training.feed": "training.batch_plan",
    "training.feed:Feed": "training.batch_plan:BatchPlan",
    "training.frontend": "features.pipeline",
    "training.frontend:Frontend": "features.pipeline:InputPipeline",
    "training.frontend:feature_blueprint": "features.backbone:feature_spec",
    "training.lightning_engine": "training.engines.lightning",
    "training.lightning_engine:OWNED": "training.engines.trainers:OWNED",
    "training.module": "training.engines.module",
    "training.workshop": "training.context",
    "training.workshop:Workshop": "training.context:TrainingContext",
}
# Attributes and arguments, where `old_names` lists them.
RENAMED = {
    "blueprint": "spec",
    "blueprint_of": "spec_of",
    "exhibits": "artifacts",
    "feed": "plan",
    "frontend": "pipeline",
    "workshop": "context",
    "_workshop": "_context",
}


def _tell(old: str, new: str) -> None:
    warnings.warn(f"{old} is now {new}.", DeprecationWarning, stacklevel=3)


def _look_up(module: str, name: str) -> Any:
    short = module.removeprefix("alkit.")
    if name == "__all__" and short in MOVED:
        renamed = [old.partition(":")[2] for old in MOVED if old.startswith(f"{short}:")]
        return [*renamed, *(name for name in vars(import_module(f"alkit.{MOVED[short]}")) if name[0] != "_")]
    new = MOVED.get(f"{short}:{name}") or (short in MOVED and not name.startswith("__") and f"{MOVED[short]}:{name}")
    if not new:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    home, _, new_name = new.partition(":")
    found = getattr(import_module(f"alkit.{home}"), new_name)
    _tell(f"{module}.{name}", f"alkit.{home}.{new_name}")
    return found


def keep_old_names(module: str) -> None:
    """For a module that stayed where it was, but lost or renamed some of its names."""
    vars(sys.modules[module])["__getattr__"] = partial(_look_up, module)


class OldModules:
    """An import hook that stands in for the modules that are gone."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        known = name.startswith("alkit.") and name.removeprefix("alkit.") in MOVED
        return ModuleSpec(name, self) if known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        keep_old_names(module.__name__)


def old_names(*names: str) -> Callable[[T], T]:
    """Let a function take some of RENAMED's old names as keywords, and a class also have them as attributes."""

    def taking(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            for old in kwargs.keys() & names:
                _tell(f"The argument {old}", RENAMED[old])
                kwargs[RENAMED[old]] = kwargs.pop(old)
            return function(*args, **kwargs)

        call.old_names = names  # type: ignore[attr-defined]
        return call

    def decorate(target: Any) -> Any:
        if not isinstance(target, type):
            return taking(target)
        target.__init__ = taking(target.__init__)  # type: ignore[misc]
        for old in names:
            method = vars(target).get(RENAMED[old])
            setattr(target, old, method if callable(method) else _forwarded(old))
        return target

    return decorate


def _forwarded(old: str) -> property:
    def get(instance: object) -> Any:
        _tell(f"{type(instance).__name__}.{old}", RENAMED[old])
        return getattr(instance, RENAMED[old])

    return property(get, lambda instance, value: setattr(instance, RENAMED[old], value), doc=f"Now {RENAMED[old]}.")
