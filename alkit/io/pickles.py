"""Reading other people's pickles without running code from them."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from alkit.errors import AlkitError


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "_reconstruct" and module in ("numpy.core.multiarray", "numpy._core.multiarray"):
            return np.empty(0).__reduce__()[0]
        if module == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")


def read_pickle(path: Path, kind: str) -> Any:
    """Numbers, text, lists, dicts and NumPy arrays; nothing else is built. `kind` names the file in an error."""
    try:
        with path.open("rb") as file:
            return _PlainData(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, ValueError, TypeError, IndexError, AttributeError) as error:
        raise AlkitError(f"{path} is damaged or is not {kind} ({error}). Delete it or fetch it again.") from error
