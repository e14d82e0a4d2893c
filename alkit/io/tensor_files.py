"""Saving and loading tensors. Loading never runs code from the file."""

import hashlib
import io
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from alkit.errors import AlkitError
from alkit.io.files import atomic


def save(path: Path, content: Any) -> None:
    buffer = io.BytesIO()
    torch.save(content, buffer)  # Writing to the file itself, torch would hide why a write failed.
    with atomic(path) as file:
        file.write(buffer.getbuffer())


def load(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except FileNotFoundError:
        raise AlkitError(f"{path} does not exist.") from None
    except pickle.UnpicklingError as error:
        raise AlkitError(
            f"{path} is damaged, or holds Python objects, which alkit does not load. Save a plain state_dict."
        ) from error
    except (RuntimeError, EOFError, OSError, KeyError, IndexError, ValueError, zipfile.BadZipFile) as error:
        raise AlkitError(f"{path} is truncated or is not a PyTorch file.") from error


def load_if_whole(path: Path | None) -> Any:
    """The content of a file that can be rebuilt, or None if it is missing or damaged."""
    try:
        return load(path) if path else None
    except AlkitError:
        return None


def state_digest(state: dict[str, torch.Tensor]) -> str:
    content = hashlib.sha256()
    for tensor in state.values():
        content.update(tensor.cpu().float().contiguous().numpy().tobytes())
    return content.hexdigest()[:20]


def dumps(state: Any, owner: str) -> bytes:
    """A strategy's state as bytes, refused now if it could not be loaded later."""
    buffer = io.BytesIO()
    try:
        torch.save(state, buffer)
        loads(buffer.getvalue())
    except (pickle.PickleError, TypeError, AttributeError) as error:
        raise AlkitError(
            f"The state_dict of '{owner}' may hold only tensors, numbers, strings, and lists and dicts of them."
        ) from error
    return buffer.getvalue()


def loads(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
