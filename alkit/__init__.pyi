from .config.options import ModelOptions as ModelOptions, Pretraining as Pretraining, Schedule as Schedule
from .config.trust import trust as trust
from .data.datamodule import OpenSetDataModule as OpenSetDataModule, Source as Source, Subset as Subset
from .errors import AlkitError as AlkitError
from .inference.saved_model import load_model as load_model
from .labeling.project import Project as Project
from .learners.base import Learner as Learner
from .loop.experiment import Experiment as Experiment
from .round import Answers as Answers, Round as Round, View as View
from .selection import select as select
from .strategy import Recipe as Recipe, Strategy as Strategy
from .training.objective import Objective as Objective, Step as Step
