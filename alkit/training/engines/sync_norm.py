"""Synchronised batch norm that leaves a network as it found it."""

import sys
from typing import Any

from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from alkit.io import console


class InPlaceSyncBatchNorm(TorchSyncBatchNorm):
    """Changes each norm's class, and changes it back.

    Lightning's builds new layers. That drops the activation that timm keeps inside its norms, and leaves a class
    behind that cannot be folded into a convolution.
    """

    def apply(self, model: nn.Module) -> nn.Module:
        self._classes: list[tuple[Any, type]] = []
        unknown = set()
        for norm in model.modules():
            if isinstance(norm, _BatchNorm) and not isinstance(norm, nn.SyncBatchNorm):
                if synchronised := _synchronised(type(norm)):
                    self._classes.append((norm, type(norm)))
                    norm.__class__ = synchronised
                    vars(norm)["process_group"] = None
                else:
                    unknown.add(type(norm).__name__)
        for name in sorted(unknown):
            console.warn_once(f"{name} has a forward pass of its own, so its statistics are not synchronised.")
        return model

    def revert(self, model: nn.Module) -> nn.Module:
        for norm, original in self._classes:
            norm.__class__ = original
            del norm.process_group
        self._classes = []
        return model


def _synchronised(kind: type[_BatchNorm]) -> Any:
    timm = sys.modules.get("timm.layers")  # If it was never imported, no layer is its.
    if timm and kind.forward is timm.BatchNormAct2d.forward:
        return timm.SyncBatchNormAct
    return nn.SyncBatchNorm if kind.forward is _BatchNorm.forward else None
