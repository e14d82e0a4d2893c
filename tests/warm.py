"""What every command would pay for again. The fork server of `processes.py` imports this last."""

import functools
import gc
import inspect
from unittest.mock import Mock

import matplotlib.figure

from alkit.cli.experiment_cli import ExperimentCLI
from alkit.reporting import plots

# jsonargparse reads the source of the same classes for every command line.
inspect.getsource = functools.lru_cache(inspect.getsource)
ExperimentCLI("fit", "", [])
plots.learning_curve, matplotlib.figure.Figure.savefig = Mock(), Mock()
gc.freeze()  # Or a child's first full collection copies all of torch's objects.
