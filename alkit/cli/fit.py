"""Run active learning on a benchmark. The same command continues an interrupted run."""

from alkit.cli.fit_help import shows_help, with_full_help
from alkit.cli.imports import import_for_good

_OPTIONS = """
  --restart                   set aside what the run folder holds, and start again
"""


def run(args: list[str]) -> None:
    if shows_help("fit", __doc__, args, _OPTIONS):
        return
    import_for_good("alkit.cli.experiment_cli")
    from alkit.cli.experiment_cli import ExperimentCLI

    # It is taken out before parsing, so that no saved config repeats it.
    options = [arg for arg in with_full_help(args) if arg != "--restart"]
    description = f"{__doc__} With --restart, it sets aside what the run folder holds and starts again."
    ExperimentCLI("fit", description, options).experiment.run(restart="--restart" in args)
