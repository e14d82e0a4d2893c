from . import seeds as seeds
from .options import (
    Augmentation as Augmentation,
    HeadOptions as HeadOptions,
    ModelOptions as ModelOptions,
    Pretraining as Pretraining,
    Schedule as Schedule,
)
