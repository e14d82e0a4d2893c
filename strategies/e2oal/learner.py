"""E²OAL's network: a primary head for the inlier classes, and an evidential one that adds the outliers' clusters."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from alkit import Learner, Objective, Pretraining, Round, Step
from alkit.models import EncoderSpec, Network, Predictor
from alkit.strategies.e2oal.clusters import cluster_targets
from alkit.training import masked_mean


def evidential_terms(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """NLL [n], and KL [n] from the flat Dirichlet. In float64, since the log Γ terms nearly cancel."""
    alpha = logits.double().clamp(-10, 10).exp() + 1
    nll = alpha.sum(1).log() - alpha.gather(1, targets[:, None])[:, 0].log()
    wrong = alpha.scatter(1, targets[:, None], 1.0)
    total = wrong.sum(1, keepdim=True)
    spread = ((wrong - 1) * (wrong.digamma() - total.digamma()) - wrong.lgamma()).sum(1)
    return nll, total[:, 0].lgamma() - math.lgamma(alpha.shape[1]) + spread


def purity(logits: Tensor, classes: int) -> Tensor:
    """The top inlier logit above the top outlier logit, if there is any: [N, C] -> [N]."""
    return logits[:, :classes].amax(1) - (logits[:, classes:].amax(1) if logits.shape[1] > classes else 0)


class TwoHeads(Predictor):
    """Gives the evidential head's logits. `aux` [n, 2 + K] has the purity, the top output and the primary logits."""

    def __init__(self, network: Network, classes: int, outlier_class: bool) -> None:
        super().__init__()
        self.network, self.outlier_class = network, outlier_class
        self.primary = nn.Linear(network.encoder.dim, classes)

    def forward(self, inputs: Tensor) -> Sequence[Tensor]:
        (outputs, features), classes = self.network(inputs), self.primary.out_features
        aux = [purity(outputs, classes)[:, None], outputs.argmax(1, keepdim=True), self.primary(features).float()]
        logits = outputs[:, :classes]
        if self.outlier_class:
            logits = torch.cat([logits, F.pad(outputs[:, classes:], (0, 1), value=-1e4).amax(1, keepdim=True)], 1)
        return logits[:, None], features, torch.cat(aux, 1)


class _Loss(Objective):
    def __init__(self, model: TwoHeads) -> None:
        super().__init__()
        self.model = model

    def loss(self, step: Step) -> Tensor:
        [batch], classes = step.batches, self.model.primary.out_features
        outputs, features = self.model.network(step.views.for_network.weak(batch.inputs))
        nll, kl = evidential_terms(outputs, batch.targets)
        ramp = (step.progress_tensor / 0.05).clamp_max(1)
        primary = F.cross_entropy(
            self.model.primary(features).float(), batch.targets.clamp_max(classes - 1), reduction="none"
        )
        inliers = (batch.targets < classes) & (batch.weights > 0)
        return masked_mean(primary, inliers) + batch.mean(nll + ramp * kl / outputs.shape[1]).float()


def train_two_heads(round: Round) -> TwoHeads:
    labeled, start = round.labeled, round.network(1, "clusters").encoder.to(round.labeled.targets.device)
    frozen = round.embed(labeled, Pretraining())[:, 0] if len(start.shape) == 1 else round.run(start, labeled)[0]
    targets, outputs = cluster_targets(F.normalize(frozen), labeled.targets, round.num_classes, round.generator)
    model = round.build(TwoHeads, round.network(outputs, "two heads"), round.num_classes, round.outlier_class)
    round.train(_Loss(model), labeled.stream(targets), name="supervised")
    return model.eval()


class Evidential(Learner):
    """One network, which both chooses and is evaluated. It has no further members and no semi-supervised phase."""

    def fit(self, round: Round) -> TwoHeads:
        return train_two_heads(round)

    def restore(self, state: dict[str, Tensor], spec: EncoderSpec) -> TwoHeads:
        network = Network(spec.build(), len(state["network.head.bias"]))
        model = TwoHeads(network, len(state["primary.bias"]), bool(self.options.outlier_class))
        model.load_state_dict(state)
        return model
