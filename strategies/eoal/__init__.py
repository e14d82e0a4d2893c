"""EOAL: Safaei, VS, de Melo and Patel, "Entropic Open-set Active Learning", AAAI 2024."""

import math

import torch
from torch import Tensor

from alkit import Round, Strategy
from alkit.kernels import filled, rank_in_group, ranked
from alkit.strategies.entropy import entropy
from alkit.strategies.eoal import finch
from alkit.strategies.eoal.detector import Detector


def closed_set_entropy(log_probs: Tensor) -> Tensor:
    """S_c: the mean entropy of the binary heads in bits: [N, K, 2] -> [N]."""
    return entropy(log_probs.exp()).mean(1) / math.log(2)


def distance_entropy(distances: Tensor) -> Tensor:
    """S_d: 1 for an image equally far from all outlier clusters: [N, centres] -> [N]."""
    return entropy((-distances).softmax(1)) / math.log(distances.shape[1])


class EOAL(Strategy):
    """Images that clearly belong to an inlier class and to no outlier cluster, spread over clusters."""

    def select(self, round: Round, budget: int) -> Tensor:
        detector = round.build(Detector, round, round.network(round.num_classes + 1))
        round.train(detector, round.labeled.stream())
        detector.before_epoch()
        logits, features, log_probs = round.run(detector, round.pool)
        score = closed_set_entropy(log_probs)
        if detector.centres is not None and len(detector.centres) > 1:
            score -= distance_entropy(torch.cdist(features, detector.centres))

        order = ranked(-score, generator=round.generator)
        candidates = order[logits.argmax(1)[order] < round.num_classes]
        if len(candidates) > budget:
            cluster = next(
                level for level in finch.levels(features[candidates], round.generator) if level.max() < budget
            )
            count = int(cluster.max()) + 1
            # The clusters take turns, each giving its next budget // count best.
            turn = rank_in_group(torch.arange(len(cluster), device=cluster.device), cluster) // (budget // count)
            candidates = candidates[(turn * count + cluster).argsort(stable=True)]
        return filled(candidates, order, budget)
