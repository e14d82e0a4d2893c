"""EOAL's detector and its loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alkit import Objective, Round, Step
from alkit.models.network import Network
from alkit.strategies.eoal import finch
from alkit.training.objective import masked_mean

ALPHA = 0.8


def binary_loss(log_probs: Tensor, targets: Tensor, alpha: float) -> Tensor:
    """The two terms of the one-vs-rest heads. log_probs [n, K, 2] holds log(1 − o) and log o."""
    classes = log_probs.shape[1]
    no, yes = -log_probs[..., 0], -log_probs[..., 1]
    own = F.one_hot(targets, classes + 1)[:, :classes]
    for_inliers = (yes * own).sum(1) + (no * (1 - own)).amax(1)
    for_outliers = (yes + no).mean(1)
    return (
        (1 - alpha) * masked_mean(for_inliers, targets < classes)
        + alpha * masked_mean(for_outliers, targets == classes)
    ) / 2


def cluster_loss(distances: Tensor, own: Tensor) -> Tensor:
    """log(1 + Σ_{m≠c} exp(d_c − d_m)) + 0.1 d_c, for distances [n, centres] -> [n]."""
    return F.cross_entropy(-distances, own, reduction="none") + 0.1 * distances.gather(1, own[:, None])[:, 0]


class Detector(Objective):
    def __init__(self, round: Round, network: Network) -> None:
        super().__init__()
        self.round, self.network = round, network
        self.binary = nn.Linear(network.encoder.dim, 2 * round.num_classes, bias=False)
        self.is_outlier = round.labeled.targets == round.num_classes
        self.centres: Tensor | None = None

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, features, and the binary heads' log-probabilities."""
        logits, features = self.network(images)
        return logits, features, self.binary(features).float().unflatten(1, (-1, 2)).log_softmax(2)

    def before_epoch(self) -> None:
        """Cluster the labeled outliers."""
        if self.is_outlier.any():
            _, features = self.round.run(self.network, self.round.labeled.narrow(self.is_outlier))
            # Not the round's generator: a resumed run skips a finished training, and these draws with it.
            cluster = finch.exactly(features, self.round.num_classes, torch.Generator().manual_seed(0))
            self.centres = finch.means(features, cluster)
            self.cluster = torch.zeros_like(self.round.labeled.targets).masked_scatter_(self.is_outlier, cluster)

    def loss(self, step: Step) -> Tensor:
        [batch] = step.batches
        logits, features, log_probs = self(step.views.weak(batch.inputs))
        loss = F.cross_entropy(logits / 0.5, batch.targets)
        if self.centres is None:
            return loss + binary_loss(log_probs, batch.targets, alpha=0.0)
        pull = cluster_loss(torch.cdist(features, self.centres), self.cluster[batch.positions])
        return (
            loss
            + binary_loss(log_probs, batch.targets, ALPHA)
            + 0.1 * masked_mean(pull, self.is_outlier[batch.positions])
        )
