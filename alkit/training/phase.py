"""One member's share of one stage of training, and the files that let it outlive a kill."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from alkit.config import seeds
from alkit.errors import AlkitError
from alkit.io import tensor_files
from alkit.moved import old_names
from alkit.training.batch_plan import BatchPlan
from alkit.training.objective import Objective, Step
from alkit.training.optimizers import learning_rate, set_rate


@old_names("feed")
@dataclass
class Phase:
    objective: Objective
    plan: BatchPlan
    name: str
    tags: dict[str, int] = field(default_factory=dict)
    """Logged with the loss: the round and the member."""
    checkpoint: Path | None = None
    """Where to save after every epoch, and to resume from."""
    result: Path | None = None
    """Where the finished objective is kept, so that a resumed run skips this phase."""

    @property
    def title(self) -> str:
        return ", ".join([self.name, *(f"{tag} {value}" for tag, value in self.tags.items())])

    @property
    def file_name(self) -> str:
        """Such as round2-supervised-member0, for its checkpoints and profiles."""
        tags = [f"{tag}{value}" for tag, value in self.tags.items()]
        return re.sub(r"[^\w-]+", "-", "-".join([*tags[:1], self.name, *tags[1:]]))

    def rate(self, step: Step) -> float:
        return self.rate_at(step.index)

    def rate_at(self, index: int) -> float:
        return learning_rate(self.plan.schedule, index, self.plan.total, len(self.plan.sizes))

    def set_rate(self, optimizer: torch.optim.Optimizer, step: Step) -> None:
        set_rate(optimizer, self.rate(step))

    def dropout_seed(self, epoch: int) -> int:
        return seeds.derive(self.plan.seed, "dropout", epoch, self.plan.rank)

    def metrics(self, loss: float) -> dict[str, float]:
        """What loggers get after an epoch."""
        return self.tagged({"loss": loss, f"loss/{self.name}": loss})

    def tagged(self, metrics: dict[str, float]) -> dict[str, float]:
        return metrics | {tag: float(value) for tag, value in self.tags.items()}

    def check(self, loss: float, epoch: int) -> None:
        if not math.isfinite(loss):
            raise AlkitError(
                f"The loss became {loss} in epoch {epoch + 1} of: {self.title}. The usual cause is too high a "
                f"learning rate (it is {self.plan.schedule.lr:g}), or 16-bit precision. Finished rounds are kept."
            )

    def resume(self) -> tuple[int, dict[str, Any] | None]:
        """Load the checkpoint's weights, if there is one. Returns the epochs done and the optimiser's state."""
        if (saved := tensor_files.load_if_whole(self.checkpoint)) is None:
            return 0, None
        self.objective.load_state_dict(saved["objective"])
        return saved["epochs"], saved["optimizer"]

    def save_epoch(self, epoch: int, optimizer: torch.optim.Optimizer) -> None:
        if self.checkpoint and self.plan.rank == 0:
            state = {"objective": self.objective.state_dict(), "optimizer": optimizer.state_dict()}
            tensor_files.save(self.checkpoint, {"epochs": epoch + 1, **state})

    def save_result(self) -> None:
        if self.result and self.plan.rank == 0:
            tensor_files.save(self.result, self.objective.state_dict())
