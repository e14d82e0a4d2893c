"""alkit's own strategy: hunt the classes that are scarce, and cover the likely inliers of the others.

The covering is an open-set variant of UHerding (Bae, Oliveira and Sutherland, ICLR 2025), whose idea it is to weigh
the coverage of MaxHerding (Bae, Noh and Sutherland, ECCV 2024) by uncertainty.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from alkit import AlkitError, Recipe, Round, Strategy
from alkit.kernels import herding_in_parts, top


def worth(probs: Tensor, num_classes: int) -> Tensor:
    """P(inlier)² · (0.15 + √(second likeliest inlier class / likeliest)): probs [N, C] -> [N].

    Without the 0.15, outliers would win wherever the classes are easy, since no class fits an outlier.
    """
    inlier = probs[:, :num_classes]
    first, second = inlier.topk(min(2, num_classes)).values[:, [0, -1]].T
    return inlier.sum(1) ** 2 * (0.15 + (second / first.clamp_min(torch.finfo(probs.dtype).tiny)).sqrt())


def hunting_share(probs: Tensor, counts: Tensor, budget: int, has_answers: bool) -> Tensor:
    """For each class [K], the part of its share of the batch that goes to its likeliest images.

    Args:
        probs: The pool's, for the inlier classes [N, K].
        counts: The labels of each class [K].
        budget: Of the batch.
        has_answers: Whether any label says yet how common inliers are.
    """
    few_in_sight = (probs > 0.5).sum(0) <= 10 * math.ceil(budget / len(counts))
    scarce = few_in_sight & ((probs.sum(1).mean() < 0.05) | (counts < 3))
    return torch.where(scarce, 1.0, 0.0 if has_answers else 0.5)


def class_turns(counts: Tensor, budget: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Whose turn each place of a batch is [budget], and how many turns that class has had before it.

    A class gets places in proportion to 1 / √(labels + 3), so one that has found little keeps looking.
    """
    spacing = (counts + 3).sqrt()
    passes = torch.arange(math.ceil(budget * spacing.max() / spacing.min() / len(counts)) + 1, device=counts.device)
    places = top(-((passes[:, None] + 1) * spacing).flatten(), budget, generator)
    return places % len(counts), places // len(counts)


def hunt(round: Round, probs: Tensor, turns: Tensor, counts: Tensor) -> Tensor:
    """A likely image for each entry of `turns` [n], from the pool's probs [N, K] and each class's labels [K].

    Each of those classes gets one place. The others go where the chance of a find, divided by (labels + 1)^1.5, is
    highest. A pick that will probably be an outlier lowers its lookalikes, so that one wrong kind cannot take a batch.
    """
    hunted = turns.unique()
    depth = min(len(probs), max(90, 3 * math.ceil(len(turns) / len(hunted))))
    leaders = probs[:, hunted].topk(depth, 0).indices.flatten()
    shortlist = torch.cat([leaders, probs.amax(1).topk(len(turns)).indices]).unique()  # Enough, if all overlap.
    odds, expected = probs[shortlist][:, hunted].double().logit(1e-15), counts[hunted].double() + 1
    points, picks = F.normalize(round.pool.narrow(shortlist).features.float()), []
    for place in range(len(turns)):
        turn = place if place < len(hunted) else int((odds.amax(0).sigmoid() / expected**1.5).argmax())
        picks.append(pick := int(odds[:, turn].argmax()))
        expected[turn] += (chance := odds[pick, turn].sigmoid())
        odds[:, turn] -= 2 * (1 - chance) * (2 * (points @ points[pick] - 1)).exp()
        odds[pick] = -math.inf
    return shortlist[picks]


class InlierHerding(Strategy):
    """Hunts rare classes, and covers the likely inliers whose class is in doubt. The first choice on features."""

    recipe = Recipe(learner="kernel", semi=True, outlier_class=True)

    def select(self, round: Round, budget: int) -> Tensor:
        probs = round.pool.probs.mean(0)
        hunted = self._hunted(round, probs[:, : round.num_classes], budget)
        if len(hunted) == budget:
            return hunted
        weights = worth(probs, round.num_classes).index_fill_(0, hunted, -1)
        order = top(weights, min(max(2000, 4 * budget), len(weights) - len(hunted)), round.generator)
        labeled = round.labeled.features
        covering = herding_in_parts(
            lambda some: round.pool.narrow(some).features,
            order,
            torch.cat([labeled, round.pool.narrow(hunted).features]) if len(hunted) else labeled,
            budget - len(hunted),
            round.generator,
            shortlist=(2000, 4),
            weights=weights,
        )
        return torch.cat([hunted, covering])

    def _hunted(self, round: Round, probs: Tensor, budget: int) -> Tensor:
        none, classes = probs.new_empty(0, dtype=torch.long), round.num_classes
        try:
            counts = round.labeled.targets.bincount(minlength=classes + 1)
        except AlkitError:  # alkit.select was given no targets, which covering does not need.
            return none
        if round.edition == 1 or not round.outlier_class:
            return none
        share = hunting_share(probs, counts[:classes], budget, bool(counts[classes] or round.labeled.rounds.any()))
        turns, passes = class_turns(counts[:classes], budget, round.generator)
        turns = turns[(share[turns] == 1) | ((share[turns] > 0) & (passes % 2 == 1))]
        return hunt(round, probs, turns, counts) if len(turns) else none
