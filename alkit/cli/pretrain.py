"""Pre-train the backbone with SimCLR. `alkit fit` with the same data and model options then finds it cached."""

from pathlib import Path

from alkit.cli.fit_help import shows_help, with_full_help
from alkit.io import console

_OUTPUT = "also write the weights here, for --model.weights"


def run(args: list[str]) -> None:
    if shows_help("pretrain", __doc__, args, f"\n  --output FILE               {_OUTPUT}\n"):
        return
    from lightning.pytorch.utilities import rank_zero_only

    from alkit.cli.experiment_cli import ExperimentCLI
    from alkit.io import tensor_files

    cli = ExperimentCLI(
        "pretrain",
        __doc__,
        with_full_help(args),
        lambda parser: parser.add_argument("--output", type=str | None, help=_OUTPUT),
    )
    weights = cli.experiment.pretrain()
    if output := cli.config.output:
        rank_zero_only(tensor_files.save)(Path(output), weights)
    console.say(f"The pre-trained backbone is in the cache{f' and in {output}' if output else ''}.")
