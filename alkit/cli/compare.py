"""Run every strategy with every seed, then report. Finished runs are skipped; other options go to `alkit fit`."""

import argparse
import re
import shlex
from pathlib import Path

from alkit.errors import AlkitError, listing
from alkit.io import console


def _strategies(values: list[str]) -> list[list[str]]:
    """Each entry is a name, perhaps with options of its own."""
    entries = [part for value in values for part in ([value] if "--" in value else value.strip("[]").split(","))]
    return [shlex.split(entry) for entry in entries if entry.strip()]


def _seeds(values: list[str]) -> list[int]:
    seeds: list[int] = []
    for part in re.findall(r"[^\s,\[\]]+", " ".join(values)):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", part)) or int(match[2] or match[1]) < int(match[1]):
            raise AlkitError(f"--seeds takes numbers or ranges such as 0-4, got '{part}'.")
        seeds += range(int(match[1]), int(match[2] or match[1]) + 1)
    return list(dict.fromkeys(seeds))


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("alkit compare", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--strategies", nargs="+", required=True, help="names; quote one with options: 'tbu --strategy.base badge'"
    )
    parser.add_argument("--seeds", nargs="+", default=["0-2"], help="seeds or ranges of them (default: 0-2)")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/compare"),
        help="the folder for the runs and the report (default: runs/compare)",
    )
    parser.add_argument("--baseline", help="the strategy that the others are paired with (default: random)")
    return parser


def run(args: list[str]) -> None:
    own, shared = arguments().parse_known_args(args)
    if clash := {"--seed", "--strategy"} & {arg.partition("=")[0] for arg in shared}:
        raise AlkitError(f"alkit compare takes --strategies and --seeds, not {clash.pop()}.")
    from lightning.pytorch.utilities import rank_zero_only

    from alkit.cli.experiment_cli import ExperimentCLI
    from alkit.reporting.report import write_report

    experiments = {}  # All are parsed first, so that a typing error shows before hours of training.
    for seed in _seeds(own.seeds):
        for name, *options in _strategies(own.strategies):
            words = [
                Path(name).name,
                *(word.rpartition(".")[2] if word.startswith("--") else word for word in options),
                str(seed),
            ]
            out = own.out / re.sub(r"[^\w.]+", "-", "-".join(words))
            chosen = [*shared, "--strategy", name, *options, "--seed", str(seed), "--out", str(out)]
            experiments[out] = ExperimentCLI("fit", __doc__, chosen).experiment
    done, failed = [], []
    for number, (out, experiment) in enumerate(experiments.items(), 1):
        console.say(f"\n[{number}/{len(experiments)}] {out.name}")
        try:
            done.append(experiment.run().path)
        except AlkitError as error:
            console.warn(f"{out.name}: {error}")
            failed.append(out.name)
    if done:
        console.say("")
        rank_zero_only(write_report)(done, own.out, own.baseline)
    if failed:
        raise AlkitError(f"These runs did not finish, for the reasons above: {listing(failed)}.")
