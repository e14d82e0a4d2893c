from .experiment import Experiment as Experiment, Result as Result
