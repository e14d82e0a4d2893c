"""Fingerprints of Python objects as they are in memory: a notebook's classes, a transform, a LightningModule.

Code counts by its instructions and by the values that it refers to, so comments and layout do not. Libraries' code
counts by its name.
"""

import dis
import inspect
import re
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import nn
from torch.utils.data import Dataset

from alkit.io.files import digest

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, PurePath, Enum, torch.dtype, re.Pattern)
_GROWING = {"append", "extend", "add", "update", "setdefault", "insert", "pop", "clear"}
_LIBRARY_PLACES = ("<frozen", sysconfig.get_path("stdlib"), torch.__file__.removesuffix("__init__.py"))
"""Besides site-packages. A torch that was built from source, or installed with --target, lies elsewhere."""
_WRITTEN_IN_PYTHON = 1 << 9  # Among a type's flags.


def fingerprint(value: Any) -> str:
    """A digest that changes when an object's code or settings do. A network's weights do not count."""
    return _Walk().digest(value)


class _Walk:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, str]] = {}  # The object is kept, so that no other takes its id.

    def digest(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            self._seen[id(value)] = value, digest(self._parts(value))
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        match value:
            case torch.Tensor():
                return self._parts(value.detach().cpu().double().numpy())
            case np.ndarray() | np.generic():
                content = self.digest(value.tolist()) if value.dtype == object else sha256(value.tobytes()).hexdigest()
                return value.shape, content
            case list() | tuple():
                return [self.digest(item) for item in value]
            case set() | frozenset():
                return sorted(self.digest(item) for item in value)
            case dict():
                return [(self.digest(key), self.digest(item)) for key, item in value.items()]
            case partial():
                return self.digest((value.func, value.args, value.keywords))
            case MethodType():
                return self.digest((value.__func__, value.__self__))
            case property():
                return self.digest((value.fget, value.fset))
            case cached_property():
                return self.digest(value.func)
            case FunctionType() if not _is_library(value):
                return self._function(value)
            case type():
                return _name(value) if _is_library(value) else self._class(value)
            case ModuleType():
                return value.__name__
        if hasattr(value, "__qualname__"):  # A library's function, perhaps a decorator around the user's.
            return _name(value), self.digest(getattr(value, "__wrapped__", None))
        return self.digest(type(value)), self._settings(_state(value), _tallies_of(type(value)))

    def _function(self, function: FunctionType) -> Any:
        steps = list(_instructions(function.__code__))
        names = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        loaded = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = {name: function.__globals__[name] for name in loaded if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # It has no value yet.
                used[name] = cell.cell_contents
        for name, module in list(used.items()):
            if isinstance(module, ModuleType) and not _is_library(module):
                used |= {f"{name}.{inner}": vars(module)[inner] for inner in names if inner in vars(module)}
        code = [(s.opname, None if isinstance(s.argval, CodeType) else self.digest(s.argval)) for s in steps]
        return (
            code,
            self.digest((function.__defaults__, function.__kwdefaults__)),
            self._settings(used, _tallies(steps)),
        )

    def _class(self, cls: type) -> Any:
        members = {
            name: member
            for name, member in vars(cls).items()
            if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
        }
        return cls.__name__, self.digest(cls.__bases__), self._settings(members, _tallies_of(cls))

    def _settings(self, values: Mapping[str, Any], tallies: set[str]) -> list[tuple[str, str]]:
        return [
            (name, self.digest(value))
            for name, value in sorted(values.items())
            if not (name in tallies and isinstance(value, list | dict | set | int))
        ]


def _name(value: Any) -> str:
    return str(value.__qualname__)  # Without its module, which a library's next version may rename.


def _is_library(value: FunctionType | type | ModuleType) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if isinstance(value, FunctionType):
        file = value.__code__.co_filename
    elif isinstance(value, type) and not value.__flags__ & _WRITTEN_IN_PYTHON:
        return True
    elif name in ("__main__", "builtins"):
        return False
    else:
        file = getattr(sys.modules.get(name), "__file__", None) or "<frozen" * (name in sys.builtin_module_names)
    return name.partition(".")[0] == "alkit" or "-packages" in file or file.startswith(_LIBRARY_PLACES)


def _state(value: Any) -> dict[str, Any]:
    """Those of an object's attributes that say what it does."""
    state = dict(getattr(value, "__dict__", {}))
    if isinstance(value, nn.Module):
        tensors = {**value._parameters, **value._buffers}
        shapes = {name: (tuple(t.shape), t.requires_grad) for name, t in tensors.items() if _has_shape(t)}
        own = {name: item for name, item in state.items() if name not in _bookkeeping()}
        return own | shapes | dict(value._modules)
    if isinstance(value, Dataset):  # Its items count by their content, wherever they lie.
        kinds = (Dataset, bool, int, float)
        return {
            name: item
            for name, item in state.items()
            if callable(item) or isinstance(item, kinds) or name == "datasets"
        }
    has_settings = callable(value) or is_dataclass(value) or isinstance(value, Namespace | SimpleNamespace)
    return state if has_settings or not _is_library(type(value)) else {}


def _has_shape(tensor: torch.Tensor | None) -> TypeGuard[torch.Tensor]:
    return tensor is not None and not nn.parameter.is_lazy(tensor)


@cache
def _bookkeeping() -> set[str]:
    from lightning import LightningModule

    return {*vars(LightningModule()), "_hparams_initial"}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if step.opname not in ("NOP", "EXTENDED_ARG"):
            yield step
        if isinstance(step.argval, CodeType):
            yield from _instructions(step.argval)


def _tallies(steps: list[dis.Instruction]) -> set[str]:
    """The logs and counters that some code adds to. Running it changes them, which is no edit."""

    def start(step: dis.Instruction) -> Any:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    loads = [step for step in steps if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST"]
    writes = {start(step) for step in steps if step.opname == "STORE_SUBSCR" or step.argrepr == "+="}
    writes |= {start(step) for step in loads if step.argval in _GROWING}
    return {step.argval for step in loads if start(step) in writes}


def _tallies_of(cls: type) -> set[str]:
    members = (item for base in cls.__mro__ if not _is_library(base) for item in vars(base).items())
    methods = (inspect.unwrap(m) for name, m in members if isinstance(m, FunctionType) and name != "__init__")
    codes = (method.__code__ for method in methods if isinstance(method, FunctionType))
    return {name for code in codes for name in _tallies(list(_instructions(code)))}
