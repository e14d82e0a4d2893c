from .batch_plan import Stream as Stream
from .context import TrainingContext as TrainingContext
from .objective import (
    AuxLoss as AuxLoss,
    Batch as Batch,
    Classification as Classification,
    Objective as Objective,
    Step as Step,
    masked_mean as masked_mean,
)
