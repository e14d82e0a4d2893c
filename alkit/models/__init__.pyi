from .network import (
    Encoder as Encoder,
    EncoderSpec as EncoderSpec,
    Network as Network,
    check_backbone as check_backbone,
)
from .predictor import EnsemblePredictor as EnsemblePredictor, Predictor as Predictor, PseudoLabels as PseudoLabels
