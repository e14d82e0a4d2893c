"""Milliseconds per ResNet18 step and member, eagerly and as `--config paper/...` runs it, on random pixels."""

import argparse
import time
from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from lightning.pytorch.loggers.logger import DummyLogger

from alkit import Pretraining, Schedule
from alkit.config.options import Augmentation
from alkit.data.augmenter import Augmenter
from alkit.data.store import Store
from alkit.models.network import EncoderSpec, Network
from alkit.training.batch_plan import BatchPlan, Stream
from alkit.training.contrastive import Contrastive
from alkit.training.engines.lightning import LightningEngine
from alkit.training.objective import Classification
from alkit.training.phase import Phase


@dataclass
class Kind:
    name: str
    size: int
    batch: int
    members: int
    steps: int
    """In each of three epochs; the first is not timed."""
    images: int
    """What the paper's phase reads, which decides whether the engine compiles and tunes it."""
    target: float


KINDS = [
    Kind("supervised", 32, 32, 5, 100, 50_000, 1.2),
    Kind("mixed", 32, 256, 5, 20, 1_400_000, 7),
    Kind("SimCLR", 32, 32, 1, 100, 35_000_000, 3),
    Kind("mixed", 224, 256, 1, 10, 9_000_000, 30),
]


class Clock(DummyLogger):
    """A logger hears of an epoch once its steps are done, and unlike a callback leaves members side by side."""

    def __init__(self):
        super().__init__()
        self.times = []

    def log_metrics(self, metrics, step=None):
        self.times.append(time.perf_counter())


def milliseconds(kind, replay, backbone):
    clock, large = Clock(), kind.size > 64
    engine = LightningEngine({"devices": 1, "logger": clock}, "auto", replay=replay, mixed_precision=True)
    tuning = engine.tuning
    engine.tuning = lambda images, store: tuning(kind.images * replay, store)
    groups, fit_replayed = [], engine._fit_replayed
    engine._fit_replayed = lambda phases: groups.append(fit_replayed(phases)) or groups[-1]
    count, side = kind.batch * kind.steps, 256 if large else kind.size
    store = Store(torch.randint(256, (count, side, side, 3), dtype=torch.uint8)).to(engine.device)
    views = Augmenter(kind.size, Augmentation(flip=True, min_area=0.08 if large else 1.0))
    network = Network(EncoderSpec(backbone, (3, kind.size, kind.size), [0.5] * 3, [0.25] * 3, not large).build(), 21)
    objective, schedule = Classification(network), Schedule(epochs=3, batch_size=kind.batch, lr=5e-4)
    if kind.name == "SimCLR":
        schedule = Pretraining(epochs=3, batch_size=kind.batch, optimizer="sgd", lr=0.1, min_area=0.08)
        objective = Contrastive(network.encoder, schedule, rotations=False)
    streams = [Stream(torch.arange(count), torch.arange(count) % 21)] * (2 if kind.name == "mixed" else 1)
    members = kind.members if engine.replays else 1
    engine.train(
        [Phase(deepcopy(objective), BatchPlan(streams, schedule, store, views, m), kind.name) for m in range(members)]
    )
    together = groups[0] if groups else 1
    return 1000 * (clock.times[2] - clock.times[0]) / (2 * kind.steps * together), together


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--miniature", action="store_true", help="a tiny network and batches, to test this script")
    miniature = parser.parse_args().miniature
    print(f"{'step':<34}{'eager ms':>9}{'alkit ms':>9}{'ratio':>7}{'side by side':>14}{'H100 target':>13}")
    for kind in KINDS:
        kind = replace(kind, size=8, batch=2, steps=4) if miniature else kind
        (eager, _), (ours, together) = (
            milliseconds(kind, r, "small_cnn" if miniature else "resnet18") for r in (False, True)
        )
        name = f"{kind.name}, batch {kind.batch * (2 if kind.name == 'mixed' else 1)}, {kind.size} px"
        print(f"{name:<34}{eager:>9.2f}{ours:>9.2f}{eager / ours:>7.1f}{together:>14}{kind.target:>13}", flush=True)
