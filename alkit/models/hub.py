"""Pretrained backbones from timm and Hugging Face, by name or from a local folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

from torch import nn

from alkit.config.backbone_names import FIRST_RELEASE, is_pretrained as is_pretrained, split_revision
from alkit.config.fingerprints import folder_fingerprint
from alkit.errors import AlkitError, import_extra
from alkit.models.hub_pixels import Preprocessing as Preprocessing, timm_preprocessing
from alkit.models.hub_transformers import load_transformers


def pinned(name: str, role: str = "backbone") -> str:
    """A name that means the same model anywhere and at any time: a hub's with its commit, or an absolute folder."""
    if not is_pretrained(name):
        return name
    model, revision = split_revision(name)
    if (folder := Path(model).expanduser()).is_dir():
        return f"{folder.resolve()}@{revision}" if revision else str(folder.resolve())
    with explained(name, role):
        if revision == FIRST_RELEASE or not (repository := _repository(model)):
            return name
        return f"{repository}@{_hub_config(repository, revision).parent.name}"


def build(name: str, size: int) -> nn.Module:
    """A fresh copy of the model, which maps normalised images to features [n, D]."""
    model = deepcopy(_load(name)[0])
    if hasattr(model, "set_input_size"):  # timm's transformers are built for one size.
        model.set_input_size(img_size=(size, size))  # type: ignore[operator]
    return model


def preprocessing(name: str) -> Preprocessing:
    return _load(name)[1]


def _load(name: str) -> tuple[nn.Module, Preprocessing]:
    folder = Path(split_revision(name)[0]).expanduser()
    return _load_once(name, folder_fingerprint(folder) if folder.is_dir() else "")


@lru_cache(4)
def _load_once(name: str, content: str) -> tuple[nn.Module, Preprocessing]:
    model, revision = split_revision(name)
    first, folder = revision == FIRST_RELEASE, Path(model).expanduser()
    revision = None if first else revision
    with explained(name):
        if folder.is_dir():
            source, config, in_timm = str(folder), folder / "config.json", f"local-dir:{folder}"
        elif "/" not in model:
            return _timm(model, first)
        else:
            source = _repository(model) or model
            config, in_timm = _hub_config(source, revision), f"hf-hub:{source}{f'@{revision}' if revision else ''}"
        if "architecture" in json.loads(config.read_bytes()):  # Transformers' key is "architectures".
            return _timm(in_timm, first)
        return load_transformers(source, revision, first)


def _repository(model: str) -> str | None:
    if model.startswith(("/", ".", "~")):
        raise FileNotFoundError("no such folder")
    if "/" in model:
        return model.removeprefix("hf-hub:").removeprefix("hf_hub:")
    settings = import_extra("timm", "hub").get_pretrained_cfg(model)
    return settings.hf_hub_id if settings and not settings.hf_hub_filename else None


def _hub_config(repository: str, revision: str | None) -> Path:
    """It lies in a folder that is named after the commit."""
    return Path(import_extra("huggingface_hub", "hub").hf_hub_download(repository, "config.json", revision=revision))


def _timm(name: str, first: bool) -> tuple[nn.Module, Preprocessing]:
    model = import_extra("timm", "hub").create_model(name, pretrained=True, num_classes=0)
    return model, timm_preprocessing(model.pretrained_cfg, first)


@contextmanager
def explained(name: str, role: str = "backbone") -> Iterator[None]:
    try:
        yield
    except AlkitError:
        raise
    except Exception as error:  # The hub clients share no base class for their failures.
        reason = str(error).strip().partition("\n")[0]
        raise AlkitError(
            f"Could not load the {role} '{name}': {type(error).__name__}: {reason}\n"
            f"Check the name, or download the model elsewhere and pass its folder as --model.{role.replace(' ', '_')}."
        ) from error
