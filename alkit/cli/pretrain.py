"""Pre-train the backbone with SimCLR. `alkit fit` with the same data and model options then finds it cached."""

from pathlib import Path

from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.utilities import rank_zero_only

from alkit.cli.experiment_cli import ExperimentCLI
from alkit.io import console, tensor_files


def _options(parser: LightningArgumentParser) -> None:
    parser.add_argument("--output", type=str | None, help="Also write the weights here, for --model.weights.")


def run(args: list[str]) -> None:
    cli = ExperimentCLI("pretrain", __doc__, args, _options)
    weights = cli.experiment.pretrain()
    if output := cli.config.output:
        rank_zero_only(tensor_files.save)(Path(output), weights)
    console.say(f"The pre-trained backbone is in the cache{f' and in {output}' if output else ''}.")
