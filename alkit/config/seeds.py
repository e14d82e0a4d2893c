"""Every random draw derives from the run's seed and a name for the draw."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray


def derive(*names: object) -> int:
    """A 31-bit seed from, for example, (seed, round, member, phase)."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, names)).encode()).digest()[:4]) >> 1


def generator(*names: object, device: torch.device | str = "cpu") -> torch.Generator:
    """A generator whose seed derives from the names."""
    return torch.Generator(device).manual_seed(derive(*names))


@contextmanager
def seeded(*names: object) -> Iterator[None]:
    """Seed torch's global CPU generator for a block, such as one that initialises layers."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive(*names))
        yield


def hash_each(items: Iterable[bytes], salt: str = "") -> NDArray[np.int64]:
    """A 64-bit hash of each item."""
    prefix = salt.encode()
    hashes = b"".join(hashlib.blake2b(prefix + item, digest_size=8).digest() for item in items)
    return np.frombuffer(hashes, dtype="<i8").copy()
