"""MQNet: Park, Shin, Bang, Lee, Song and Lee, "Meta-Query-Net: Resolving Purity-Informativeness Dilemma in
Open-set Active Learning", NeurIPS 2022."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor

from alkit import Answers, Pretraining, Recipe, Round, Strategy
from alkit.errors import at_least
from alkit.kernels import by_rows, highest_similarity, ranked
from alkit.models import EnsemblePredictor
from alkit.strategies.mqnet.networks import LossPredictor, MonotoneNet, meta_train
from alkit.training import Classification


def standardised(values: Tensor) -> Tensor:
    """Z(v) = exp((v − mean) / std), in float64; 1 for constant values."""
    values = values.double()
    if values.min() == values.max():
        return torch.ones_like(values)
    return ((values - values.mean()) / values.std(correction=0)).clamp_max(700).exp()


@dataclass
class MQNet(Strategy):
    """Learns from each batch's answers how to trade informativeness against purity."""

    variant: Literal["ll", "conf"] = "ll"
    """Informativeness: a learned loss, or 1 − the top probability."""
    encoder: Pretraining = field(default_factory=lambda: Pretraining(epochs=2, min_steps=400, batch_size=32))
    """The training of the CSI encoder that measures purity."""
    meta_epochs: int = 100
    """Epochs of meta-training after each batch, of at least 100 steps each."""

    def __post_init__(self) -> None:
        at_least(1, meta_epochs=self.meta_epochs, **{"encoder.epochs": self.encoder.epochs})
        self._net: MonotoneNet | None = None
        self._batch: dict[str, Tensor] = {}

    @property
    def recipe(self) -> Recipe:
        return Recipe(aux_loss="alkit.strategies.mqnet.LossPredictor" if self.variant == "ll" else "none")

    def select(self, round: Round, budget: int) -> Tensor:
        embedded = (round.embed(view, self.encoder, rotations=True)[:, 0] for view in (round.pool, round.inliers))
        purity, informativeness = highest_similarity(*embedded), self._informativeness(round)
        inputs = torch.stack([standardised(informativeness), standardised(purity)], 1).cpu()
        plain = inputs.sum(1) if self.variant == "ll" else informativeness.cpu() + inputs[:, 1]
        with torch.no_grad():
            score = plain if self._net is None else by_rows(self._net, inputs, width=64)
        picks = ranked(score, plain, generator=round.generator)[:budget]  # Φ saturates, and then ties.
        logits = round.pool.narrow(picks).logits[0].cpu()
        self._batch = {"keys": round.pool.keys[picks], "inputs": inputs[picks], "logits": logits}
        return picks

    def _informativeness(self, round: Round) -> Tensor:
        if self.variant == "conf":
            return 1 - round.pool.probs.mean(0).amax(1)
        if round.pool.aux is None:  # The run's learner has no stages to read, so a network of our own stands in.
            network = round.network(round.num_classes, "loss predictor")
            predictor = round.build(LossPredictor, network.encoder.stage_dims)
            round.train(Classification(network, predictor), round.inliers.stream(), name="loss predictor")
            round = round.through(EnsemblePredictor([network], predictor))
        assert round.pool.aux is not None
        return round.pool.aux

    def observe(self, answers: Answers) -> None:
        batch, self._batch = self._batch, {}
        if not batch:
            return
        ours, theirs = (batch["keys"][:, None] == answers.keys).nonzero().T
        labels = answers.targets[theirs]
        inlier = labels < answers.num_classes
        targets = torch.nn.functional.cross_entropy(batch["logits"][ours], labels * inlier, reduction="none") * inlier
        if len(targets.unique()) > 1:
            self._net = meta_train(batch["inputs"][ours], targets, self.meta_epochs, answers.generator)

    def state_dict(self) -> dict[str, Any]:
        return {"net": None if self._net is None else self._net.state_dict(), "batch": self._batch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._net, self._batch = None, state["batch"]
        if state["net"] is not None:
            self._net = MonotoneNet(torch.Generator())
            self._net.load_state_dict(state["net"])
