"""Pretrained backbones from timm and Hugging Face, by name or from a local folder."""

import inspect
import json
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor, nn

from alkit.config.plugin_files import names_file
from alkit.errors import AlkitError, import_extra
from alkit.models.backbones import NAMES


@dataclass(frozen=True)
class Preprocessing:
    """How a model wants its images. The defaults are those of a backbone that has no wishes."""

    size: int | None = None
    crop: float = 1.0
    resample: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def is_pretrained(name: str) -> bool:
    if name in NAMES or names_file(name):
        return False
    if "/" in name or Path(name).is_dir():
        return True
    return find_spec("timm") is not None and bool(import_extra("timm", "hub").is_model(name))


def build(name: str, size: int) -> nn.Module:
    """A fresh copy of the model, which maps normalised images to features [n, D]."""
    model, _ = _load(name)
    model = deepcopy(model)
    if hasattr(model, "set_input_size"):  # timm's transformers are built for one size.
        model.set_input_size(img_size=(size, size))  # type: ignore[operator]
    return model


def preprocessing(name: str) -> Preprocessing:
    return _load(name)[1]


@cache
def _load(name: str) -> tuple[nn.Module, Preprocessing]:
    folder = Path(name).expanduser()
    try:
        if folder.is_dir():
            from_timm = "pretrained_cfg" in json.loads((folder / "config.json").read_text())
            return _timm(f"local-dir:{folder}") if from_timm else _transformers(str(folder))
        if name.startswith(("/", ".", "~")):
            raise FileNotFoundError("no such folder")
        if "/" not in name:
            return _timm(name)
        return _timm(f"hf-hub:{name}") if name.startswith("timm/") else _transformers(name)
    except AlkitError:
        raise
    except Exception as error:  # The hub clients share no base class for their failures.
        reason = str(error).strip().partition("\n")[0]
        raise AlkitError(
            f"Could not load the backbone '{name}': {reason}\n"
            "Check the name, or download the model elsewhere and pass its folder as --model.backbone."
        ) from error


def _timm(name: str) -> tuple[nn.Module, Preprocessing]:
    model = import_extra("timm", "hub").create_model(name, pretrained=True, num_classes=0)
    wants = model.pretrained_cfg
    return model, Preprocessing(
        wants["input_size"][-1],
        wants["crop_pct"],
        wants["interpolation"],
        tuple(wants["mean"]),
        tuple(wants["std"]),
    )


def _transformers(name: str) -> tuple[nn.Module, Preprocessing]:
    library = import_extra("transformers", "hub")
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    model, loading = library.AutoModel.from_pretrained(name, trust_remote_code=False, output_loading_info=True)
    wants = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False).to_dict()
    resized = wants["size"].get("shortest_edge") or wants["size"]["height"]
    size = wants["crop_size"]["height"] if wants.get("do_center_crop") else resized
    normalised = wants.get("do_normalize", True)
    # A classification checkpoint has no pooler, so the one that AutoModel adds is random.
    pooled = not any("pooler" in key for key in loading["missing_keys"])
    return _Pooled(getattr(model, "vision_model", model).float(), pooled), Preprocessing(
        size,
        wants.get("crop_pct") or min(1.0, size / resized),
        Image.Resampling(wants.get("resample", 2)).name.lower(),
        tuple(wants["image_mean"]) if normalised else (0.0,) * 3,
        tuple(wants["image_std"]) if normalised else (1.0,) * 3,
    )


class _Pooled(nn.Module):
    def __init__(self, model: Any, pooled: bool) -> None:
        super().__init__()
        self.model, self.pooled = model, pooled
        resizable = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.arguments = {"interpolate_pos_encoding": True} if resizable else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self.arguments)
        if self.pooled and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden
