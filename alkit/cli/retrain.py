"""Train another model on a run's labels, round by round. Further options are those of `alkit fit`, and change the
run's own."""

import argparse
from dataclasses import replace
from pathlib import Path

from alkit.errors import AlkitError
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "alkit retrain", "alkit retrain RUN [FIT_OPTIONS] --out DIR", __doc__, allow_abbrev=False
    )
    parser.add_argument("run", type=Path, help="a run folder, or a folder of runs")
    parser.add_argument("--out", type=Path, required=True, help="the new run folder, or a folder for all of them")
    parser.add_argument("--restart", action="store_true", help="set aside what that holds, and start again")
    return parser


def run(args: list[str]) -> None:
    own, options = arguments().parse_known_args(args)
    if args[0].startswith("-"):
        raise AlkitError("Name the run first: alkit retrain RUN --model.backbone vgg16 --out DIR")
    from alkit.cli.experiment_cli import ExperimentCLI
    from alkit.config.parsing import typed_flags
    from alkit.loop.transfer import Transfer
    from alkit.runs.folder import run_folders

    if "strategy" in (flag.partition(".")[0] for flag in typed_flags(options)):
        raise AlkitError("The labels have been picked already, so retrain takes no --strategy. Change --model options.")
    if own.out.resolve() == own.run.resolve():
        raise AlkitError("--out must be another folder than the run's own.")
    sources = [path for path in run_folders([own.run]) if not path.resolve().is_relative_to(own.out.resolve())]
    for source in sources or [own.run]:
        transfer = Transfer(str(source))
        transfer.folder.config()
        command = ["--config", str(source / "config.yaml"), "--rounds", str(len(transfer.batches)), *options]
        experiment = ExperimentCLI("retrain", __doc__, command).experiment
        console.say(f"Retraining on the labels of {source}.")
        out = own.out / source.relative_to(own.run)
        replace(experiment, labels_from=str(source), out=out).run(own.restart)
