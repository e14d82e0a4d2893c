"""A CPU stand-in for a CUDA lane, with a graph's traps.

Like a CUDA graph it records kernels with their tensors and frozen Python arguments, computes nothing while it
captures, and fails when the host asks for a value. It cannot show races between streams, or CUDA's own limits.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "_unique2"}


def one_hot(classes, count):
    """As on CUDA. The CPU's reads the values first, to check their range."""
    return classes.new_zeros(*classes.shape, count).scatter_(-1, classes[..., None], 1)


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.kernels, self.before, self.own = [], {}, set()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        masked = name.startswith("index") and isinstance(args[1], list | tuple)
        masked = masked and any(index is not None and index.dtype == torch.bool for index in args[1])
        if name in WAITS or masked:
            raise RuntimeError(f"operation not permitted when stream is capturing: {name}")
        for storage in (t.untyped_storage() for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)):
            if storage.data_ptr() not in self.own and storage.data_ptr() not in self.before:
                self.before[storage.data_ptr()] = storage, storage.clone()
        inputs = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs))
        result = func(*args, **kwargs)
        if func.namespace == "aten" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            outputs = [t.detach() if isinstance(t, torch.Tensor) else None for t in tree_leaves(result)]
            self.own |= {t.untyped_storage().data_ptr() for t in outputs if t is not None}
            self.kernels.append((func, *inputs, outputs))
        return result

    def undo(self):
        for storage, content in self.before.values():
            storage.copy_(content)

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            for func, args, kwargs, outputs in self.kernels:
                for output, value in zip(outputs, tree_leaves(func(*args, **kwargs))):
                    if output is not None and output.data_ptr() != value.data_ptr():
                        output.copy_(value)


class Dropout:
    """The state that the CPU's default generator has while a lane is active."""

    def __init__(self):
        self.generator, self.live = torch.Generator(), False

    def manual_seed(self, seed):
        (torch.default_generator if self.live else self.generator).manual_seed(seed)


class Lane:
    memory = 1000
    """Free bytes before the first graph. Each graph takes ten."""
    open = []  # noqa: RUF012
    replays = most_open = 0

    def __init__(self, device):
        self.device, self.augmentation, self.dropout, self.graphs = device, torch.Generator(), Dropout(), 0
        Lane.open.append(self)

    @contextmanager
    def active(self):
        outside = torch.get_rng_state()
        torch.set_rng_state(self.dropout.generator.get_state())
        self.dropout.live = True
        try:
            yield
        finally:
            self.dropout.live = False
            self.dropout.generator.set_state(torch.get_rng_state())
            torch.set_rng_state(outside)

    def capture(self, work):
        recording, draws = Recording(), (self.augmentation.get_state(), torch.get_rng_state())
        try:
            with recording, patch("torch.nn.functional.one_hot", one_hot):
                work()
        finally:
            recording.undo()
            self.augmentation.set_state(draws[0])
            torch.set_rng_state(draws[1])
        self.graphs += 1
        return recording.replay

    def pace(self):
        Lane.replays += bool(self.graphs)
        Lane.most_open = max(Lane.most_open, len(Lane.open))

    def wait(self):
        pass

    def free_bytes(self):
        return self.memory - 10 * sum(lane.graphs for lane in Lane.open)

    def close(self, failed=False):
        if self in Lane.open:
            Lane.open.remove(self)


def command(*args):
    """For a process of its own: a command that replays, on the stand-in if there is no GPU."""
    import processes

    from alkit.training.engines.replay.lane import LANES

    LANES["cpu"] = Lane
    return processes.command(*args)
