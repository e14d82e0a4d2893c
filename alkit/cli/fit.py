"""Run active learning on a benchmark. The same command continues an interrupted run."""

from alkit.cli.experiment_cli import ExperimentCLI


def run(args: list[str]) -> None:
    ExperimentCLI("fit", __doc__, args).experiment.run()
