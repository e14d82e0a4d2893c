"""Write the ids of a round's candidates, for `alkit fit --data.candidates FILE`.

Give a finished TBU run's folder, or the options of `alkit fit --strategy tbu` to train the proxy now.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from alkit.cli.project_arguments import add_overwrite
from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.outputs import check_output
from alkit.io.tables import write_csv
from alkit.runs.folder import RunFolder


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "alkit propose", "alkit propose [RUN | FIT_OPTIONS] --output FILE", __doc__, allow_abbrev=False
    )
    parser.add_argument("--output", type=Path, required=True, help="the CSV file to write")
    parser.add_argument("--round", type=int, default=0, help="the round whose proxy proposes (default: 0)")
    add_overwrite(parser)
    return parser


def run(args: list[str]) -> None:
    own, rest = arguments().parse_known_args(args)
    check_output(own.output, own.overwrite)
    if len(rest) == 1 and not rest[0].startswith("-"):
        folder = RunFolder(rest[0])
    else:
        from alkit.cli.experiment_cli import ExperimentCLI

        named = any(arg.partition("=")[0] == "--strategy" for arg in rest)
        experiment = ExperimentCLI("propose", __doc__, rest if named else ["--strategy", "tbu", *rest]).experiment
        folder = RunFolder(replace(experiment, rounds=own.round + 1).run().path)
    folder.info()
    candidates = folder.artifacts(own.round).get("set_candidates")
    if candidates is None:
        raise AlkitError(
            f"Round {own.round} of {folder.path} proposed no candidates. tbu does, in all rounds but the last."
        )
    write_csv(own.output, ["id"], ([image] for image in sorted(candidates.tolist())))
    console.say(f"Wrote {len(candidates):,} candidates to {own.output}.")
