"""Run active learning on a benchmark. The same command continues an interrupted run."""

from alkit.cli.fit_help import shows_help, with_full_help

_OPTIONS = """
  --restart                   set aside what the run folder holds, and start again
"""


def run(args: list[str]) -> None:
    if shows_help("fit", __doc__, args, _OPTIONS):
        return
    from alkit.cli.experiment_cli import ExperimentCLI

    options = [arg for arg in with_full_help(args) if arg != "--restart"]
    ExperimentCLI("fit", __doc__, options).experiment.run(restart="--restart" in args)
