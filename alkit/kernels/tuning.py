"""Paying once for faster kernels, on the batches that come often enough to repay it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import torch

from alkit.io import console

P = ParamSpec("P")
T = TypeVar("T")


class _State(threading.local):
    compiling = False
    broken = False


_state = _State()


@dataclass(frozen=True)
class Tuning:
    """Both cost seconds for each new shape, so engines apply them to full batches only."""

    compile: bool = False
    benchmark: bool = False
    """Let cuDNN time its algorithms."""

    @contextmanager
    def applied(self, full_batch: bool = True) -> Iterator[None]:
        with ExitStack() as stack:
            if self.benchmark and full_batch:
                stack.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
                torch.backends.cudnn.benchmark = True
            if self.compile and full_batch:
                stack.callback(setattr, _state, "compiling", _state.compiling)
                _state.compiling = True
            yield


def compilable(function: Callable[P, T]) -> Callable[P, T]:
    """Compile a function where a Tuning asks for it.

    The code belongs to the function and takes weights as inputs, so all members, phases and rounds share it.
    """

    @cache
    def compiled() -> Any:
        from torch._dynamo import config

        # One entry for each backbone, batch size and mode of a run; torch's default stops at eight.
        return config.patch(recompile_limit=64)(torch.compile(function, dynamic=False))

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if _state.compiling and not _state.broken:
            from torch._dynamo.exc import TorchDynamoException

            try:
                return compiled()(*args, **kwargs)
            except TorchDynamoException as error:  # Usually a missing compiler, or a card too old for Triton.
                _state.broken = True
                console.warn(f"torch.compile failed, so training goes on without it: {str(error).splitlines()[0]}")
        return function(*args, **kwargs)

    return call
