"""The LightningCLI that turns flags and config files into an Experiment."""

import re
import sys
from argparse import ArgumentError
from collections.abc import Callable, Sequence
from typing import Any

import yaml
from jsonargparse import set_parsing_settings
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from alkit import registry
from alkit.data.datamodule import OpenSetDataModule
from alkit.errors import AlkitError
from alkit.loop.experiment import Experiment
from alkit.options import ModelOptions
from alkit.presets import config_path
from alkit.strategy import Strategy
from alkit.tables import read_text
from alkit.training.lightning_engine import OWNED

_PLUGINS: dict[str, registry.Kind] = {"--strategy": "strategies", "--data": "datamodules"}


class ExperimentCLI(LightningCLI):
    """Parses and instantiates; running is left to the command."""

    def __init__(
        self,
        command: str,
        description: str,
        args: Sequence[str],
        extra: Callable[[LightningArgumentParser], object] | None = None,
    ) -> None:
        set_parsing_settings(docstring_parse_attribute_docstrings=True)
        # jsonargparse finds short names among the classes that have been imported.
        self.plugins = [registry.load_all(kind) for kind in registry.KINDS]
        self.extra = extra
        try:
            super().__init__(
                args=arranged(args),
                run=False,
                save_config_callback=None,
                seed_everything_default=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
                parser_kwargs={
                    "prog": f"alkit {command}",
                    "description": description,
                    "exit_on_error": False,
                },
            )
        except (ArgumentError, TypeError, ValueError) as error:
            raise user_error(error, command) from error

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """--seed takes the place of --seed_everything."""

    def _set_seed(self) -> None:
        """Each phase is seeded on its own."""

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if self.extra:
            self.extra(parser)
        skip = {"strategy", "data", "model", "trainer", "saved_trainer", "out"}
        parser.add_class_arguments(Experiment, skip=set(skip), as_group=False)
        parser.add_argument(
            "--out", type=str | None, help="The run folder. Default: runs/<data>-<strategy>-<seed>-<hash>."
        )
        parser.add_argument(
            "--strategy",
            type=Strategy,
            default="vr_filter",
            help="A name from `alkit strategies`, or a class path.",
        )
        parser.add_argument(
            "--data",
            type=OpenSetDataModule,
            default="digits",
            help="A name from `alkit strategies`, or a class path.",
        )
        parser.add_class_arguments(ModelOptions, "model")
        parser.add_class_arguments(Trainer, "trainer", skip=set(OWNED), instantiate=False)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(args)  # Lightning's own warns whenever sys.argv is not empty.

    def instantiate_classes(self) -> None:
        made = self.parser.instantiate(self.config)
        self.experiment = Experiment(
            **{name: made[name] for name in ("strategy", "data", "model", "rounds", "budget", "seed", "filter", "out")},
            trainer=dict(vars(made["trainer"])),
            saved_trainer=yaml.safe_load(self.parser.dump(self.config, skip_none=False))["trainer"],
        )


def arranged(args: Sequence[str]) -> list[str]:
    """The arguments with presets resolved, in the order in which they override: configs, classes, options.

    jsonargparse lets a later config override earlier flags, and wants a class before its options.
    """
    groups: list[list[str]] = []
    for arg in args:
        if arg.startswith("--") or arg in ("-c", "-h") or not groups:
            groups.append(arg.split("=", 1) if not arg.startswith("--print_config") else [arg])
        else:
            groups[-1].append(arg)
    configs, classes, options = [], [], []
    preset_strategy = None
    for flag, *values in groups:
        if flag in ("--config", "-c") and values:
            path = config_path(values[0])
            try:
                content = yaml.safe_load(read_text(path)) or {}
            except yaml.YAMLError as error:
                raise AlkitError(f"{path} is not valid YAML: {error}") from error
            if not isinstance(content, dict):
                raise AlkitError(f"{path} must hold options, as `alkit fit --print_config` writes them.")
            _class_of("datamodules", content.get("data"))
            preset_strategy = _class_of("strategies", content.get("strategy")) or preset_strategy
            configs += [
                "--config",
                yaml.safe_dump(content, default_flow_style=True, width=sys.maxsize),
                *values[1:],
            ]
        elif flag in _PLUGINS or re.fullmatch(r"--strategy(\.base)+", flag):
            _class_of(_PLUGINS.get(flag, "strategies"), values[0] if values else None)
            classes.append([flag, *values])
        elif flag.removeprefix("--trainer.") in OWNED:
            raise AlkitError(f"{flag} cannot be set. Schedules are set with --model.train.*.")
        else:
            options += [flag, *values]
    for group in classes:
        # A preset's options for one strategy must not leak into another that has options of the same names.
        if group[0] == "--strategy" and preset_strategy and not _related(group[-1], preset_strategy):
            group[0] = "--strategy:discard"
    return [
        *configs,
        *(arg for group in sorted(classes, key=lambda g: g[0].count(".")) for arg in group),
        *options,
    ]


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
