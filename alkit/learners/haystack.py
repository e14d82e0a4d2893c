"""The kernel learner's model for a pool in which nearly every image is an outlier.

There the pool itself shows what outliers look like. Three clues are weighed by `evidence.py`: an image's likeness
to a class's examples rather than to the pool, how crowded its surroundings are, and how well it fits the class's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.config import seeds
from alkit.features import text_scores
from alkit.kernels.blocks import by_rows
from alkit.kernels.neighbours import kmeans, nearest_centres
from alkit.kernels.ranking import rank_in_group
from alkit.learners.evidence import fit_weights, logits_of
from alkit.learners.refine import Refined, refine
from alkit.models.predictor import Predictor, Run
from alkit.round import Round

GAMMA, RIDGE = 2.0, 1.0
CLUSTERS, CLUSTER_WEIGHT, SHARPNESS = 256, 0.75, 20.0
MAX_LABELS, SAMPLE, VOUCHED = 2048, 16_384, 6


def _kernel(cosines: Tensor) -> Tensor:
    return (cosines - 1).mul_(GAMMA).exp_()


def _tamed(scores: Tensor) -> Tensor:
    """Standardised scores have long tails, and a logit that grew with them would rate the bulk far too high."""
    return 2.77 * (scores / 2).asinh()


@dataclass
class Background:
    """What the pool looks like, whatever the labels."""

    sample: Tensor
    """Rows of the table [n]."""
    centres: Tensor
    weights: Tensor

    @classmethod
    def of(cls, round: Round, refined: Refined) -> "Background":
        draws, store = seeds.generator("background"), round.context.store
        sample = torch.randperm(len(store), generator=draws)[:SAMPLE]
        points = refine(store.take(sample).to(refined.table), refined.centre, refined.transform)
        centres = kmeans(points, max(1, min(CLUSTERS, len(points) // 40)), draws, steps=8)
        sizes = nearest_centres(points, centres)[:, 0].bincount(minlength=len(centres))
        return cls(sample, F.normalize(centres), CLUSTER_WEIGHT * sizes / sizes.float().mean() + 1e-4)


class HaystackModel(Predictor):
    centre: Tensor
    transform: Tensor
    background: Tensor
    """[clusters, D]"""
    examples: Tensor
    """[labels, D]"""
    alpha: Tensor
    """[labels + clusters, K]"""
    name_centres: Tensor
    name_alpha: Tensor
    shift: Tensor
    spread: Tensor
    """[2K + 1] each, which standardise the clues over the pool."""
    weights: Tensor
    table: Tensor

    def __init__(self, **buffers: Tensor) -> None:
        super().__init__()
        for name, value in buffers.items():
            self.register_buffer(name, value)

    def raw_clues(self, features: Tensor) -> Tensor:
        """[n, 2K + 1]: likeness, the fit to the names, and crowding."""
        cosines = features @ torch.cat([self.examples, self.background]).T
        crowding = (SHARPNESS * cosines[:, len(self.examples) :]).logsumexp(1, keepdim=True)
        names = text_scores.kernel(features, self.name_centres) @ self.name_alpha
        return torch.cat([_kernel(cosines) @ self.alpha, names, crowding], 1)

    def clues(self, raw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        standard, classes = (raw - self.shift) / self.spread, self.alpha.shape[1]
        return _tamed(standard[:, :classes]), standard[:, -1], _tamed(standard[:, classes:-1])

    def logits(self, features: Tensor) -> Tensor:
        """[n, 1, K + 1]"""
        return F.pad(logits_of(self.weights, *self.clues(self.raw_clues(features))), (0, 1))[:, None]

    @cached_property
    def _table_logits(self) -> Tensor:
        return by_rows(self.logits, self.table, width=2 * max(512, len(self.alpha)))

    def forward(self, inputs: Tensor) -> Sequence[Tensor]:
        with torch.autocast(inputs.device.type, enabled=False):
            features = refine(inputs, self.centre, self.transform)
            return self.logits(features), features

    def read(self, name: str, rows: Tensor, run: Run) -> dict[str, Tensor]:
        return {name: self.table[rows]} if name == "features" else {"logits": self._table_logits[rows].transpose(0, 1)}


def telling(round: Round) -> Tensor:
    """Which labels [L] say how common inliers are. First examples do not, unless outliers came with them."""
    first = round.labeled.rounds == 0
    return ~first | (round.labeled.targets[first] == round.num_classes).any()


def fit_haystack(round: Round, refined: Refined, background: Background) -> tuple[HaystackModel, float]:
    """The model, and by its estimate the inliers' share of all images."""
    labeled, classes, table = round.labeled, round.num_classes, refined.table
    rows, targets, tells = labeled.stream().rows.to(table.device), labeled.targets, telling(round)
    if len(rows) > MAX_LABELS:  # As many of each class and of the outliers, and the latest of them.
        latest = labeled.rounds.argsort(descending=True, stable=True)
        weighted = rank_in_group(latest, targets) / torch.where(targets[latest] == classes, classes, 1)
        kept = latest[weighted.argsort(stable=True)[:MAX_LABELS]]
        rows, targets, tells = rows[kept], targets[kept], tells[kept]
    unaveraged = refine(round.context.store.take(rows.cpu()).to(table), refined.centre, refined.transform)
    examples = F.normalize(unaveraged + table[rows])
    points = torch.cat([examples, background.centres])
    gram = _kernel(points @ points.T)
    gram.diagonal().add_(RIDGE / F.pad(background.weights, (len(rows), 0), value=1.0))
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    wanted = F.pad(F.one_hot(targets, classes + 1)[:, :classes].float(), (0, 0, 0, len(background.centres)))
    alpha = inverse @ wanted

    name_centres, name_alpha = table[:0], table.new_empty(0, classes)
    if named := round.context.named():
        name_centres = refine(named[0], refined.centre, refined.transform)
        name_alpha = text_scores.regress(name_centres, named[1])
    model = HaystackModel(
        centre=refined.centre,
        transform=refined.transform,
        background=background.centres,
        examples=examples,
        alpha=alpha,
        name_centres=name_centres,
        name_alpha=name_alpha,
    )
    model.table = table
    sample = by_rows(model.raw_clues, table[background.sample], width=2 * max(512, len(alpha)))
    model.register_buffer("shift", sample.mean(0))
    model.register_buffer("spread", sample.std(0, correction=0).clamp_min(1e-6))
    answered = model.raw_clues(table[rows])
    answered[:, :classes] = (wanted - alpha / inverse.diagonal()[:, None])[: len(rows)]  # Each without itself.
    unlabeled = ~torch.isin(background.sample, labeled.stream().rows.cpu())
    # Answers come from the likeliest images alone. Each outlier among those vouches for a few in the unlikely half.
    rest = sample[unlabeled][:1000]
    rest = rest[model.clues(rest)[0].amax(1).argsort()[: len(rest) // 2]]
    vouched = VOUCHED * float((targets[tells] == classes).sum()) / max(1, len(rest))
    counts = F.pad(table.new_ones(int(tells.sum())), (0, len(rest)), value=vouched)
    clues = model.clues(torch.cat([answered[tells], rest]))
    model.register_buffer("weights", fit_weights(*clues, F.pad(targets[tells], (0, len(rest)), value=classes), counts))

    inlier = F.pad(logits_of(model.weights, *model.clues(sample[unlabeled])), (0, 1)).softmax(1)[:, :-1].sum(1)
    hidden = float(inlier.mean()) * len(round.pool) if len(inlier) else 0.0
    return model, (hidden + int((labeled.targets < classes).sum())) / (len(round.pool) + len(labeled))
