"""Pre-train the backbone with SimCLR. `alkit fit` with the same data and model options then finds it cached."""

from collections import OrderedDict
from pathlib import Path
from typing import Any

from alkit.cli.fit_help import shows_help, with_full_help
from alkit.io import console
from alkit.io.outputs import check_output

_OPTIONS = """
  --output FILE               also write the weights here, for --model.weights
  --overwrite                 also replace a file that alkit did not write
"""


def _add_options(parser: Any) -> None:
    parser.add_argument("--output", type=str | None, help="Also write the weights here, for --model.weights.")
    parser.add_argument("--overwrite", action="store_true", help="Also replace a file that alkit did not write.")


def run(args: list[str]) -> None:
    if shows_help("pretrain", __doc__, args, _OPTIONS):
        return
    from lightning.pytorch.utilities import rank_zero_only

    from alkit.cli.experiment_cli import ExperimentCLI
    from alkit.io import tensor_files

    cli = ExperimentCLI("pretrain", __doc__, with_full_help(args), _add_options)
    if output := cli.config.output:
        check_output(Path(output), cli.config.overwrite)
    weights: Any = OrderedDict(cli.experiment.pretrain())
    if output:
        weights._metadata = {"pre-trained by alkit": {}}  # Where a state_dict keeps its versions, so it still loads.
        rank_zero_only(tensor_files.save)(Path(output), weights)
    console.say(f"The pre-trained backbone is in the cache{f' and in {output}' if output else ''}.")
