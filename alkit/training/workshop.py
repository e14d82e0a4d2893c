"""The means of a run to build, train and run networks. Learners and strategies reach it through a Round."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from alkit import seeds
from alkit.data.store import Store
from alkit.data.views import Views
from alkit.errors import AlkitError
from alkit.models import hub
from alkit.models.network import Blueprint, Network, folded
from alkit.models.predictor import Members
from alkit.options import ModelOptions, Pretraining, Schedule
from alkit.training.contrastive import train_contrastive
from alkit.training.engine import Engine
from alkit.training.feed import Feed, Stream
from alkit.training.objective import Objective
from alkit.training.phase import Phase


@dataclass
class Workshop:
    engine: Engine
    store: Store
    views: Views
    blueprint: Blueprint
    options: ModelOptions
    seed: int
    index: int = 0
    """The current round."""
    scratch: Path | None = None
    """Where this round's finished phases are kept until it commits."""
    seconds: dict[str, float] = field(default_factory=dict)
    _trained: list[str] = field(default_factory=list)
    _embeddings: dict[str, Tensor] = field(default_factory=dict)

    def for_round(self, index: int, scratch: Path | None = None) -> "Workshop":
        return replace(self, index=index, scratch=scratch, seconds={}, _trained=[])

    @property
    def on_features(self) -> bool:
        return self.store.content.ndim == 2

    @property
    def apart(self) -> bool:
        """Whether each rank trains whole members."""
        return self.options.parallel == "members"

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if self.engine.device.type == "cuda":
            torch.cuda.synchronize()
        self.seconds[phase] = self.seconds.get(phase, 0.0) + time.perf_counter() - start

    def blueprint_of(self, backbone: str | None) -> Blueprint:
        if backbone is None or self.on_features or backbone == self.blueprint.backbone:
            return self.blueprint
        wants = hub.preprocessing(backbone) if hub.is_pretrained(backbone) else hub.Preprocessing()
        return replace(self.blueprint, backbone=backbone, weights=None, mean=list(wants.mean), std=list(wants.std))

    def network(self, outputs: int, name: str, backbone: str | None = None) -> Network:
        with seeds.seeded(self.seed, self.index, name, "weights"):
            return Network(self.blueprint_of(backbone).build(), outputs)

    def train(self, objectives: Sequence[Objective], streams: Sequence[Stream], schedule: Schedule, name: str) -> None:
        """Train each objective, as a member with draws of its own. All ranks end with the same weights."""
        stem = f"{len(self._trained)}-{name}"
        self._trained.append(name)
        phases = [
            Phase(
                objective,
                self._feed(streams, schedule, name, member),
                name,
                {"round": self.index, "member": member},
                # Phases on features take less time to repeat than to save.
                result=self.scratch / f"{stem}-{member}.pt" if self.scratch and not self.on_features else None,
            )
            for member, objective in enumerate(objectives)
        ]
        self.engine.train(phases, self.apart)

    def train_here(
        self, objective: Objective, streams: Sequence[Stream], schedule: Schedule, name: str, store: Store
    ) -> None:
        """Train without a Trainer, the same on every rank: for models smaller than a Trainer's overhead."""
        feed = replace(self._feed(streams, schedule, name, 0), store=store)
        Engine(self.engine.device).fit(Phase(objective, feed, name, {"round": self.index}))

    def _feed(self, streams: Sequence[Stream], schedule: Schedule, name: str, member: int) -> Feed:
        if not all(len(stream.rows) for stream in streams):
            raise AlkitError(f"The phase '{name}' has no images to train on.")
        seed = seeds.derive(self.seed, self.index, member, name)
        return Feed(list(streams), schedule, self.store, self.views, seed)

    def run(self, function: Callable[[Tensor], Any], rows: Tensor) -> list[Tensor]:
        views = self.views.for_network if isinstance(function, Network | Members) else self.views

        def outputs(batch: Tensor) -> Sequence[Tensor]:
            result = function(views.plain(batch))
            return [result] if isinstance(result, Tensor) else result

        return self.engine.map(outputs, self.store, rows)

    def embeddings(self, settings: Pretraining, rotations: bool, draws: int) -> Tensor:
        """Contrastive embeddings [N, turns, D] of the whole store, kept for the rest of the run."""
        if self.on_features:
            return self.store.content[:, None]
        key = repr((settings, rotations, draws))
        if key not in self._embeddings:
            start = replace(self.blueprint, weights=None)
            model = folded(
                train_contrastive(self.engine, self.store, self.views, start, settings, rotations, self.apart)
            )
            draw = seeds.generator(self.seed, key, self.engine.ranks.rank, device=self.engine.device)
            views = self.views.for_network.drawing_from(draw)

            def embed(batch: Tensor) -> list[Tensor]:
                if not draws:
                    return [model(views.plain(batch))[:, None]]
                means = [
                    torch.stack([model(views.contrastive(batch, 0.54, 0.54, turn)) for _ in range(draws)]).mean(0)
                    for turn in range(4 if rotations else 1)
                ]
                return [torch.stack(means, 1)]

            [self._embeddings[key]] = self.engine.map(embed, self.store, torch.arange(len(self.store)), "embedding")
        return self._embeddings[key]
