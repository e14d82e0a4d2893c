"""Run active learning on a benchmark. The same command continues an interrupted run."""

from alkit.cli.fit_help import shows_help, with_full_help


def run(args: list[str]) -> None:
    if shows_help("fit", __doc__, args):
        return
    from alkit.cli.experiment_cli import ExperimentCLI

    ExperimentCLI("fit", __doc__, with_full_help(args)).experiment.run()
