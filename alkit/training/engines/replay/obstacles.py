"""Finding, on any device, what in a loss would make the host wait for a GPU or be frozen into a graph."""

import random
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from alkit.training.engines.replay.snapshot import Snapshot, Watch
from alkit.training.objective import Objective, Step

_READS = {"item", "tolist", "numpy", "cpu", "__array__", "__bool__", "__int__", "__float__", "__index__", "__repr__"}
_FROM_DATA = {torch.tensor: 0, torch.as_tensor: 0, torch.asarray: 0, Tensor.new_tensor: 1}
"""Functions that build a tensor, and the position of their data."""
_DRAWS = {torch.rand, torch.randn, torch.randint, torch.randperm}
_FACTORIES = {torch.arange, torch.empty, torch.eye, torch.full, torch.linspace, torch.ones, torch.zeros}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_TORCH = str(Path(torch.__file__).parent)


def find_obstacles(objective: Objective, steps: Sequence[Step], hooks: bool = False) -> list[str]:
    """Why the objective's step cannot be replayed, as a sentence for each cause. Its state is left as it was.

    Args:
        objective: After its first `before_epoch`, and in training mode.
        steps: Two or more, with batches of the same shapes.
        hooks: Also try `after_step` and `before_epoch`. An engine watches those while it trains.
    """
    snapshot, watch, found = Snapshot(objective), Watch(objective), []
    try:
        traces = []
        for step in steps:
            traces.append(_trace(objective, step))
            found += traces[-1].found
            if name := watch.change():
                found.append(f"the loss changes {name} in Python; keep state in buffers and update them in place")
                break
        if not found:
            found += _differences(traces[0], traces[-1])
        if hooks:
            for hook, call in {
                "after_step": lambda: objective.after_step(steps[0]),
                "before_epoch": objective.before_epoch,
            }.items():
                watch = Watch(objective)
                call()
                objective.train()
                if name := watch.change():
                    found.append(f"{hook} changes {name} in Python; keep state in buffers and update them in place")
    finally:
        snapshot.restore()
        objective.zero_grad()
    # A mask in the forward pass shows in the backward pass again.
    forward = [fault for fault in found if not fault.endswith("(the backward pass)")]
    return list(dict.fromkeys(forward or found))


def _trace(objective: Objective, step: Step) -> "_Operations":
    trace = _Operations(step.views.generator)
    watched = _WatchedStep(
        **vars(replace(step, views=replace(step.views, fixed_work=True), clock=step.progress_tensor))
    )
    watched.on_read = lambda: trace.note("step.index or step.progress would be frozen; use step.progress_tensor")
    before = _host_randomness()
    objective.zero_grad()
    with torch.enable_grad(), trace:
        with _Calls(trace):
            loss = objective.loss(watched)
        loss.backward()
    if _host_randomness() != before:
        trace.found.append("a draw from Python's or NumPy's generator would be frozen; use step.views.generator")
    return trace


def _host_randomness() -> tuple[Any, ...]:
    _, key, *rest = np.random.get_state()
    return random.getstate(), np.asarray(key).tobytes(), *rest


def _differences(first: "_Operations", second: "_Operations") -> list[str]:
    for one, other in zip_longest(first.operations, second.operations):
        if one != other:
            name, _, where = one or other
            return [f"{name} differs from step to step, and a Python value behind it would be frozen ({where})"]
    return []


def _caller() -> str:
    """The innermost line outside torch and this file."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_filename == __file__ or frame.f_code.co_filename.startswith(_TORCH)):
        if frame.f_code is _trace.__code__:
            break
        frame = frame.f_back
    if frame is None or frame.f_code is _trace.__code__:
        return "the backward pass"
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"


class _WatchedStep(Step):
    """Tells of each use of the step's number. Comparing two steps would miss `if progress > 0.6`."""

    on_read: Callable[[], None]

    def __getattribute__(self, name: str) -> Any:
        if name == "progress":
            self.on_read()
            return vars(self)["index"] / self.total
        if name == "index":
            self.on_read()
        return super().__getattribute__(name)


class _Operations(TorchDispatchMode):
    """Sees every kernel of a step, the backward pass included."""

    def __init__(self, generator: torch.Generator | None) -> None:
        super().__init__()
        self.generator = generator
        self.operations: list[tuple[str, list[Any], str]] = []
        self.found: list[str] = []
        self.excused = False

    def note(self, fault: str) -> None:
        if not self.excused:
            self.found.append(f"{fault} ({_caller()})")

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        if name in _INDEXING:
            if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1]):
                self.note("indexing with a boolean mask makes the host wait; use torch.where or masked_mean")
        elif name == "lift_fresh":
            if args[0].ndim:
                self.note("a tensor built from Python data makes the host wait; keep it in a buffer")
        elif _waits(func, name) and kwargs.get("output_size") is None:
            self.note(f"{name} makes the host wait")
        generator = kwargs.get("generator")
        if generator is not None and generator._cdata != getattr(self.generator, "_cdata", None):
            self.note("a draw from another generator would be frozen; use step.views.generator")
        values = [v.shape if isinstance(v, Tensor) else v for v in tree_leaves((args, kwargs | {"generator": None}))]
        self.operations.append((name, [repr(value) for value in values], _caller()))
        return func(*args, **kwargs)


def _waits(func: Any, name: str) -> bool:
    """Whether the host needs a result, or the size of one, to go on."""
    tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    return bool(tags.intersection(func.tags)) or name == "_linalg_check_errors"


class _Calls(TorchFunctionMode):
    """Sees what needs no kernel on a CPU, but crosses to or from a GPU."""

    def __init__(self, trace: _Operations) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, trace, name = kwargs or {}, self.trace, getattr(func, "__name__", "")
        reads = name in _READS
        builds = func in _FROM_DATA and not isinstance(
            kwargs["data"] if "data" in kwargs else args[_FROM_DATA[func]], Tensor
        )
        if reads:
            trace.note(f"{f'.{name}()' if name[0] != '_' else name.strip('_') + '(tensor)'} makes the host wait")
        elif builds:
            trace.note("a tensor built from Python data makes the host wait; keep it in a buffer")
        # one_hot checks its values only on a CPU, unless it has to count the classes.
        counted = func is F.one_hot and (args[1] if args[1:] else kwargs.get("num_classes", -1)) > 0
        trace.excused = reads or builds or counted
        try:
            result = func(*args, **kwargs)
        finally:
            trace.excused = False
        if kwargs.get("device") is None and (func in _DRAWS or (func in _FACTORIES and result.ndim)):
            trace.note(f"torch.{name} without a device makes its tensor on the host")
        return result
