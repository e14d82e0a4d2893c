"""At which size, and with which statistics, a backbone sees its images."""

from dataclasses import replace

from alkit.config.options import ModelOptions
from alkit.data.inputs import Inputs, share_cut_off
from alkit.io import console
from alkit.models import hub


def backbone_name(options: ModelOptions) -> str:
    return options.backbone or "small_cnn"


def preprocessing_of(options: ModelOptions, inputs: Inputs) -> hub.Preprocessing:
    """The user's options come first, then a pretrained model's wishes, then the data's own size."""
    name = backbone_name(options)
    own = hub.preprocessing(name) if hub.is_pretrained(name) else hub.Preprocessing()
    own = replace(own, mean=tuple(options.mean or own.mean), std=tuple(options.std or own.std))
    if not options.normalize:
        own = replace(own, mean=(0.0,) * 3, std=(1.0,) * 3)
    crop = 1.0 if options.aspect in ("pad", "squash") else own.crop  # Whoever asks for the whole picture gets it all.
    size = options.image_size or own.size or inputs.shape[0]
    return replace(own, size=size, crop=options.crop or crop, aspect=options.aspect or own.aspect)


def warn_if_cut(options: ModelOptions, wants: hub.Preprocessing, inputs: Inputs) -> None:
    if options.aspect is None and wants.aspect == "crop" and (share := share_cut_off(inputs)) > 0.3:
        console.warn_once(
            f"The pictures are not square, and {100 * share:.0f} % of a typical one is cut off. "
            "--model.aspect pad or squash keeps the whole picture, and --model.aspect crop silences this."
        )
