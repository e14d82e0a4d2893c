"""EOAL's detector and its loss."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alkit import Objective, Round, Step
from alkit.models import Network
from alkit.strategies.eoal import finch
from alkit.training import masked_mean

ALPHA = 0.8


def binary_loss(log_probs: Tensor, targets: Tensor, alpha: float, real: Tensor | bool = True) -> Tensor:
    """The two terms of the one-vs-rest heads. log_probs [n, K, 2] holds log(1 − o) and log o."""
    classes = log_probs.shape[1]
    no, yes = -log_probs[..., 0], -log_probs[..., 1]
    own = F.one_hot(targets, classes + 1)[:, :classes]
    for_inliers = (yes * own).sum(1) + (no * (1 - own)).amax(1)
    for_outliers = (yes + no).mean(1)
    return (
        (1 - alpha) * masked_mean(for_inliers, (targets < classes) & real)
        + alpha * masked_mean(for_outliers, (targets == classes) & real)
    ) / 2


def cluster_loss(distances: Tensor, own: Tensor) -> Tensor:
    """log(1 + Σ_{m≠c} exp(d_c − d_m)) + 0.1 d_c, for distances [n, centres] -> [n]."""
    return F.cross_entropy(-distances, own, reduction="none") + 0.1 * distances.gather(1, own[:, None])[:, 0]


class Detector(Objective):
    is_outlier: Tensor
    cluster: Tensor
    """Each labeled outlier's cluster."""
    slots: Tensor
    """[classes, D]: the clusters' centres, and room for those that an epoch does not find."""
    filled: Tensor

    def __init__(self, round: Round, network: Network) -> None:
        super().__init__()
        self.round, self.network = round, network
        self.binary = nn.Linear(network.encoder.dim, 2 * round.num_classes, bias=False)
        targets = round.labeled.targets
        # Of a fixed size and filled in place, so that a replayed step sees each epoch's clusters.
        buffers = {
            "is_outlier": targets == round.num_classes,
            "cluster": torch.zeros_like(targets),
            "slots": torch.zeros(round.num_classes, network.encoder.dim),
            "filled": torch.zeros(round.num_classes, dtype=torch.bool),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)
        self.has_outliers = bool(self.is_outlier.any())

    @property
    def centres(self) -> Tensor | None:
        return self.slots[self.filled] if self.filled.any() else None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, features, and the binary heads' log-probabilities."""
        logits, features = self.network(images)
        return logits, features, self.binary(features).float().unflatten(1, (-1, 2)).log_softmax(2)

    def before_epoch(self) -> None:
        """Cluster the labeled outliers."""
        if self.has_outliers:
            _, features = self.round.run(self.network, self.round.labeled.narrow(self.is_outlier))
            # Not the round's generator: a resumed run skips a finished training, and these draws with it.
            cluster = finch.exactly(features, self.round.num_classes, torch.Generator().manual_seed(0))
            centres = finch.means(features, cluster)
            self.slots[: len(centres)] = centres
            self.filled.copy_(torch.arange(len(self.filled)) < len(centres))
            self.cluster.masked_scatter_(self.is_outlier, cluster)

    def loss(self, step: Step) -> Tensor:
        [batch] = step.batches
        logits, features, log_probs = self(step.views.for_network.weak(batch.inputs))
        loss, real = batch.mean(F.cross_entropy(logits / 0.5, batch.targets, reduction="none")), batch.weights > 0
        if not self.has_outliers:
            return loss + binary_loss(log_probs, batch.targets, 0.0, real)
        distances = torch.cdist(features, self.slots).masked_fill(~self.filled, math.inf)
        pull = masked_mean(
            cluster_loss(distances, self.cluster[batch.positions]), self.is_outlier[batch.positions] & real
        )
        return loss + binary_loss(log_probs, batch.targets, ALPHA, real) + 0.1 * pull
