"""The fork server of `processes.py` imports this last, and so its children find a first command's work done."""

from unittest.mock import Mock

import matplotlib.figure
import shortcuts

from alkit.cli.experiment_cli import ExperimentCLI
from alkit.reporting import plots

shortcuts.take()
ExperimentCLI("fit", "", [])
plots.learning_curve, matplotlib.figure.Figure.savefig = Mock(), Mock()
