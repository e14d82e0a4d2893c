"""At which size, and with which statistics, a backbone sees its images."""

from dataclasses import replace

from alkit.config.options import ModelOptions
from alkit.data.inputs import Inputs
from alkit.models import hub


def backbone_name(options: ModelOptions) -> str:
    return options.backbone or "small_cnn"


def preprocessing_of(options: ModelOptions, inputs: Inputs) -> hub.Preprocessing:
    """The user's options come first, then a pretrained model's wishes, then the data's own size."""
    name = backbone_name(options)
    own = hub.preprocessing(name) if hub.is_pretrained(name) else hub.Preprocessing()
    if not options.normalize:
        own = replace(own, mean=(0.0,) * 3, std=(1.0,) * 3)
    return replace(own, size=options.image_size or own.size or inputs.shape[0], crop=options.crop or own.crop)
