"""What an objective holds, in tensors and in Python: saved, put back, and watched for changes."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import torch
from torch import Tensor, nn

_CONTAINERS = (dict, list, set)
_PLAIN = (bool, int, float, str, type(None))


def tensors_of(module: nn.Module) -> list[Tensor]:
    """Parameters, buffers, and tensors that are plain attributes, each once."""
    found = (value for holder in _holders(module) for value in _values(holder) if isinstance(value, Tensor))
    return list({id(tensor): tensor for tensor in found}.values())


def _holders(module: nn.Module) -> Iterator[Any]:
    for part in module.modules():
        yield vars(part)
        yield from (value for value in vars(part).values() if isinstance(value, _CONTAINERS))


def _values(holder: Any) -> Any:
    return holder.values() if isinstance(holder, dict) else holder


class Snapshot:
    """A module's state. It is put back in place, since a graph knows a tensor by its address."""

    def __init__(self, module: nn.Module) -> None:
        self._holders = [(holder, copy(holder)) for holder in _holders(module)]
        self._tensors = [(tensor, tensor.detach().clone()) for tensor in tensors_of(module)]

    @torch.no_grad()
    def restore(self) -> None:
        for holder, content in self._holders:
            holder.clear()
            (holder.extend if isinstance(holder, list) else holder.update)(content)
        for tensor, value in self._tensors:
            tensor.copy_(value)


class Watch:
    """Notices a change to what a graph has frozen: a Python attribute, or which tensor a name stands for."""

    def __init__(self, module: nn.Module) -> None:
        self._parts = [(part, _summary(vars(part))) for part in module.modules()]

    def change(self) -> str | None:
        """The first changed attribute, as Class.name."""
        for part, before in self._parts:
            if (now := _summary(vars(part))) != before:
                return f"{type(part).__name__}.{_changed_name(before, now)}"
        return None


def _summary(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return repr(value) if value != value else value  # NaN differs from itself.
    if isinstance(value, dict):
        return {key: _summary(item) for key, item in value.items()} if value else None
    if isinstance(value, Tensor):
        return value.data_ptr(), value.shape, value.requires_grad
    if isinstance(value, list | tuple | set):
        return [_summary(item) for item in value]
    return id(value)


def _changed_name(before: dict[str, Any], now: dict[str, Any]) -> str:
    name = next(key for key in before | now if before.get(key, ...) != now.get(key, ...))
    if name in ("_parameters", "_buffers", "_modules"):
        return _changed_name(before[name] or {}, now[name] or {})
    return name
