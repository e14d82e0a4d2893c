"""How a pretrained model's own library prepares its pixels, in terms that alkit can follow on a GPU."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from alkit.data.images import Aspect, square


@dataclass(frozen=True)
class Preprocessing:
    """How a model wants its images. The defaults are those of a backbone that has no wishes."""

    size: int | None = None
    crop: float = 1.0
    resample: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    aspect: Aspect = "crop"


def timm_preprocessing(wants: dict[str, Any], first: bool) -> Preprocessing:
    channels, height, width = wants["input_size"]
    if (channels, height) != (3, width) and not first:
        raise ValueError(f"it takes inputs of shape {wants['input_size']}, and alkit gives RGB squares")
    aspects: dict[str, Aspect] = {} if first else {"squash": "squash", "border": "pad"}
    mean, std, aspect = tuple(wants["mean"]), tuple(wants["std"]), aspects.get(wants.get("crop_mode", ""), "crop")
    return Preprocessing(width, wants["crop_pct"], wants["interpolation"], mean, std, aspect)


def as_declared(wants: dict[str, Any]) -> Preprocessing:
    """From an image processor's settings. Some processors do more than their settings say."""
    resized = wants["size"].get("shortest_edge") or wants["size"]["height"]
    size = wants["crop_size"]["height"] if wants.get("do_center_crop") else resized
    normalised = wants.get("do_normalize", True) and wants.get("image_mean") is not None
    return Preprocessing(
        size,
        wants.get("crop_pct") or min(1.0, size / resized),
        Image.Resampling(wants.get("resample", 2)).name.lower(),
        _three(wants["image_mean"] if normalised else 0.0),
        _three(wants["image_std"] if normalised else 1.0),
    )


def _three(values: Any) -> tuple[float, ...]:
    return tuple(np.broadcast_to(values, 3).tolist())


def as_observed(processor: Any) -> tuple[Preprocessing, bool]:
    """What a processor does to test pictures, and whether it turns RGB into BGR. ValueError if alkit cannot."""

    def processed(pixels: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(processor(Image.fromarray(pixels.astype(np.uint8)), return_tensors="pt")["pixel_values"][0])

    declared = as_declared(processor.to_dict())
    size = declared.size or 0
    black, white, red = (
        processed(np.full((size, size, 3), colour))[:, size // 2, size // 2] for colour in (0, 255, (255, 0, 0))
    )
    bgr = bool(np.abs(red - black).argmax() == 2)
    order = slice(None, None, -1 if bgr else 1)
    std = 1 / (white - black)[order].astype(np.float64)
    mean = -black[order] * std
    if not np.allclose([mean, std], [declared.mean, declared.std], atol=1e-5):
        declared = replace(declared, mean=tuple(mean.tolist()), std=tuple(std.tolist()))

    y, x = np.mgrid[0 : 1 : 2j * size, 0 : 1 : 3j * size]
    ramps = (255 * np.stack([x, y, x * y], -1)).astype(np.uint8)
    theirs = processed(ramps)[order].transpose(1, 2, 0) * std + mean
    for crop in (declared.crop, 1.0):
        for aspect in ("crop", "squash"):
            side = round(size / crop)
            start = round((side - size) / 2)
            ours = square(Image.fromarray(ramps), side, declared.resample, aspect)[start:, start:][:size, :size] / 255
            if ours.shape == theirs.shape and np.abs(ours - theirs).max() < 0.01 + 1.5 / side:
                return replace(declared, crop=crop, aspect=aspect), bgr
    raise ValueError(f"alkit cannot prepare pixels as its {type(processor).__name__} does")
