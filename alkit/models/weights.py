"""Starting a backbone from a user's weights file."""

import re
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from alkit.errors import AlkitError, listing
from alkit.io import tensor_files
from alkit.io.files import existing

# torchvision's names for ResNet18's layers, and ours.
_RESNET = [
    (r"^conv1\.", "stages.0.0.0."),
    (r"^bn1\.", "stages.0.0.1."),
    (r"^layer1\.1\.", "stages.0.2."),
    (r"^layer1\.0\.", "stages.0.1."),
    *((rf"^layer{stage + 1}\.", f"stages.{stage}.") for stage in (1, 2, 3)),
    (r"\.conv1\.", ".branch.0."),
    (r"\.bn1\.", ".branch.1."),
    (r"\.conv2\.", ".branch.3."),
    (r"\.bn2\.", ".branch.4."),
    (r"\.downsample\.", ".shortcut."),
]


def read_weights(file: str, backbone: nn.Module) -> dict[str, Tensor]:
    """The backbone's state from a file, which may wrap it, prefix its names or hold a head too."""
    path = existing(file, "The weights file")
    found = _read(path)
    wanted = backbone.state_dict()
    readings = []
    for prefix in sorted({"", *(key[: dot.end()] for key in list(found)[:8] for dot in re.finditer(r"\.", key))}):
        state = {key.removeprefix(prefix): value for key, value in found.items() if key.startswith(prefix)}
        readings += [state, {_renamed(key): value for key, value in state.items()}]
    state = max(readings, key=lambda reading: len(reading.keys() & wanted.keys()))
    state = {key: value for key, value in wanted.items() if key.endswith("num_batches_tracked")} | state
    if faulty := [key for key, value in wanted.items() if key not in state or state[key].shape != value.shape]:
        raise AlkitError(
            f"{path} does not fit the backbone: {listing(faulty, 4)} missing or of another shape. "
            "Check --model.backbone, --model.stem and --model.image_size."
        )
    return {key: state[key] for key in wanted}


def _read(path: Path) -> dict[str, Tensor]:
    try:
        content = load_file(path) if path.suffix == ".safetensors" else tensor_files.load(path)
    except SafetensorError as error:
        raise AlkitError(f"{path} is truncated or is not a safetensors file.") from error
    for wrapper in ("state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(wrapper), dict):
            content = content[wrapper]
    if not isinstance(content, dict):
        raise AlkitError(f"{path} does not hold a state_dict.")
    return {str(key): value for key, value in content.items() if isinstance(value, Tensor)}


def _renamed(key: str) -> str:
    for theirs, ours in _RESNET:
        key = re.sub(theirs, ours, key)
    return key
