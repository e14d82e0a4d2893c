"""The LightningCLI that turns flags and config files into an Experiment."""

from argparse import ArgumentError
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any

import yaml
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

from alkit.cli.printed_config import print_config
from alkit.config import registry
from alkit.config.complaints import user_error
from alkit.config.layers import read_layers
from alkit.config.options import ModelOptions
from alkit.config.parsing import arranged, config_names, names_strategy, prepare_parsing, typed_flags
from alkit.config.registry import describe
from alkit.config.void_flags import void_flags
from alkit.data.datamodule import OpenSetDataModule
from alkit.io import console
from alkit.loop.description import USUAL_ROUNDS
from alkit.loop.experiment import Experiment
from alkit.runs.identity import flat_options
from alkit.strategy import Strategy
from alkit.training.engines.trainers import OWNED, refuse_owned


def run_options() -> dict[str, Any]:
    """The flags beside those of the model and the plugins, with their types where those are plain."""
    trainer = [f"trainer.{name}" for name in signature(Trainer).parameters if name not in OWNED]
    plain = {"rounds": int, "budget": int | list[int], "seed": int, "filter": bool, "out": str, "all_labels": bool}
    return plain | dict.fromkeys(("strategy", "data", "config", "module", "module_args", "test_metric", *trainer))


class ExperimentCLI(LightningCLI):
    """Parses and instantiates; running is left to the command."""

    def __init__(
        self,
        command: str,
        description: str,
        args: Sequence[str],
        extra: Callable[[LightningArgumentParser], object] | None = None,
        release: int | None = None,
    ) -> None:
        prepare_parsing(registry.KINDS)
        refuse_owned(arg.partition("=")[0].removeprefix("--trainer.") for arg in args if arg.startswith("--trainer."))
        self.extra, self.given = extra, args
        self.options = run_options()
        try:
            super().__init__(
                args=arranged(args, {"strategy": "vr_filter", "data": "digits"}, self.options, release),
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
            raise user_error(error, command, self.options) from error
        if not release:
            self._trace(args)
            if config_names(args):
                self.experiment.origin.as_released = lambda release: (
                    ExperimentCLI(command, description, args, extra, release).experiment
                )

    def _trace(self, args: Sequence[str]) -> None:
        """Warn of flags without effect, and note how the run departs from its preset."""
        experiment, typed, layers = self.experiment, typed_flags(args), read_layers(config_names(args))
        options = flat_options(describe({name: getattr(experiment, name) for name in ("strategy", "data", "model")}))
        for sentence in void_flags(options | {"module": experiment.module}, typed):
            console.warn_once(sentence)
        experiment.origin.usual_strategy = not names_strategy(args)
        if protocol := next((layer for layer in layers if layer.protocol), None):
            preset = [flat_options(layer.values) for layer in (*read_layers(protocol.if_chosen), protocol)]
            touched = {*typed, *(flag for layer in layers for flag in flat_options(layer.values))}
            changed = [
                flag
                for flag, value in (options | {"budget": experiment.budget, "filter": experiment.filter}).items()
                if flag in touched and not any(value == part.get(flag, ...) for part in preset)
            ]
            experiment.origin.preset, experiment.origin.changed = protocol.protocol, changed

    def add_default_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        """--seed takes the place of --seed_everything."""

    def _set_seed(self) -> None:
        """Each phase is seeded on its own."""

    def add_core_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        if self.extra:
            self.extra(parser)
        skip = {"strategy", "data", "model", "trainer", "saved_trainer", "out", "origin", "rounds"}
        parser.add_argument(
            "--rounds",
            type=int | None,
            help="Batches to label; the model is evaluated once more than that. Default: 4, or one for each budget.",
        )
        parser.add_class_arguments(Experiment, skip=set(skip), as_group=False)
        parser.add_argument(
            "--out", type=str | None, help="The run folder. Default: runs/<data>-<strategy>-<seed>-<hash>."
        )
        parser.add_argument(
            "--strategy",
            type=Strategy,
            help="A name from `alkit strategies`, a class path or a .py file. Default: vr_filter, for tags "
            "tag_herding.",
        )
        parser.add_argument(
            "--data",
            type=OpenSetDataModule,
            help="A name from `alkit strategies`, a class path or a .py file. Default: digits.",
        )
        parser.add_class_arguments(ModelOptions, "model")
        parser.add_class_arguments(Trainer, "trainer", skip=set(OWNED), instantiate=False)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        if any(arg.startswith("--print_config") for arg in args):
            print_config(parser, args, usual_strategy=not names_strategy(self.given))
        self.config = parser.parse_args(args)  # Lightning's own warns whenever sys.argv is not empty.

    def instantiate_classes(self) -> None:
        made = self.parser.instantiate(self.config)
        dumped = self.parser.dump(self.config, skip_unset=False, skip_validation=True)  # Parsing has validated it.
        self.experiment = Experiment(
            **{name: made[name] for name in ("strategy", "data", "model", "budget", "seed", "filter", "out")},
            **{name: made[name] for name in ("labels_from", "module", "module_args", "test_metric", "all_labels")},
            rounds=USUAL_ROUNDS if made["rounds"] is None else made["rounds"],
            trainer=dict(vars(made["trainer"])),
            saved_trainer=yaml.safe_load(dumped)["trainer"],
        )
