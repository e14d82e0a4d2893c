"""The worked examples of LfOSA, MQNet, CCAL, EOAL and EAOA."""

import math
import warnings

import pytest
import torch
from helpers import generator, unit_vectors
from pytest import approx
from sklearn.metrics import adjusted_rand_score

from alkit import Answers, Step, select
from alkit.config.options import Augmentation
from alkit.data.augmenter import FeatureAugmenter
from alkit.kernels.ranking import min_max
from alkit.strategies import ccal, eaoa, eoal, lfosa, mqnet
from alkit.strategies.eoal import detector, finch
from alkit.strategies.mqnet.networks import LossPredictor, MonotoneNet, meta_train, ranking_loss
from alkit.training.objective import Batch, Classification

tensor = torch.tensor


def close(values, expected):
    return values.tolist() == approx(expected, abs=1e-4)


def test_lfosa_scores_and_order():
    logits = tensor([[v, 0, 0] for v in (1, 1.2, 1.4, 5, 5.2, 5.4)] + [[0, 2, 0], [0, 0, 9], [0, 0, 1]])
    assert close(lfosa.scores(logits, generator()), [0, 0, 0, 1, 1, 1, 0.5, 0, 0])
    assert lfosa.order(logits, generator()).tolist() == [5, 4, 3, 6, 2, 1, 0, 8, 7]


def test_lfosa_loss():
    batch = Batch(tensor([[1.0, 0, 0]]), tensor([0]), tensor([1.0]), tensor([0]), 1)
    objective = Classification(lambda logits, stages: (logits, None), temperature=0.5)
    assert close(objective.loss(Step([batch], FeatureAugmenter(0, Augmentation(dropout=0)), 0, 1)), 0.2395)


def test_mqnet_inputs_and_ranking_loss():
    assert close(mqnet.standardised(tensor([1.0, 2, 3])), [0.2938, 1, 3.4033])
    assert close(mqnet.standardised(tensor([2.0, 2])), [1, 1])
    assert close(ranking_loss(tensor([2, 0.5, 1, 0.2]), tensor([1, 0.7, 0, 0])), 0.75)
    assert ranking_loss(tensor([2.0]), tensor([1.0])) == 0


@pytest.mark.parametrize("seed", range(5))
def test_phi_is_monotone_for_any_weights(seed):
    net, draw = MonotoneNet(), generator(seed)
    for parameter in net.parameters():
        parameter.data.normal_(0, 2, generator=draw)
    inputs = 3 * torch.rand(200, 2, generator=draw).double()
    assert all((net(inputs + step) >= net(inputs)).all() for step in 0.3 * torch.eye(2))


def test_meta_training_lowers_the_ranking_loss():
    inputs = 2 * torch.rand(64, 2, generator=generator()).double()
    before, after = MonotoneNet(generator()), meta_train(inputs, inputs[:, 1], 100, generator())
    assert ranking_loss(after(inputs), inputs[:, 1]) < 0.8 * ranking_loss(before(inputs), inputs[:, 1])


def test_mqnet_learns_only_from_unequal_targets():
    strategy, features = mqnet.MQNet("conf", meta_epochs=1), torch.randn(20, 4, generator=generator())
    inputs = {
        "probs": features.softmax(1),
        "features": features,
        "labeled_features": features[:3],
        "labeled_targets": [0, 1, 2],
    }
    for targets, learns in [([4, 4, 4], False), ([0, 4, 1], True)]:
        strategy.observe(Answers(select(strategy, 3, **inputs), tensor(targets), 4, generator()))
        assert (strategy.state_dict()["net"] is not None) == learns


def test_the_loss_predictor_lets_go_of_the_backbone():
    for progress, attached in [(0.59, True), (0.6, False)]:
        stage = torch.randn(4, 3, requires_grad=True)
        LossPredictor([3]).loss([stage], torch.arange(4.0), progress).backward()
        assert (stage.grad is not None) == attached
        stage.grad = None
        LossPredictor([3]).loss([stage], torch.arange(4.0), torch.tensor(progress)).backward()
        assert stage.grad.any() == attached


def test_ccal_terms():
    assert close(ccal.semantic_term(tensor([1, 0.92, 0.9, 0]), 100, 0.9), [0.9999, 0.7616, 0, -1])
    pool, labeled = (unit_vectors(*degrees)[:, None].expand(-1, 4, -1) for degrees in [(0, 30, 90), (0, 60)])
    assert close(ccal.familiarity(pool, labeled), [2, 1.3660, 2.2321])
    assert close(1 - min_max(ccal.familiarity(pool, labeled)), [0.2679, 1, 0])
    assert close(ccal.familiarity(pool, labeled[:1]), [2, 1.8660, 1])


def test_ccal_gives_each_class_its_quota():
    pool = unit_vectors(*range(1, 11), 120, 125, 130)
    picks = select("ccal", 5, features=pool, labeled_features=unit_vectors(0, 180), labeled_targets=[0, 1])
    assert (picks >= 10).sum() >= 2 and (picks < 10).sum() >= 2


def binary(*heads):
    return torch.stack([1 - tensor(heads), tensor(heads)], 2).log()


def test_eoal_terms():
    assert close(eoal.closed_set_entropy(binary([0.9, 0.2])), [0.5955])
    assert close(eoal.distance_entropy(tensor([[1.0, 3.0]])), [0.5271])
    assert close(detector.cluster_loss(tensor([[1.0, 3.0]]), tensor([0])), [0.2269])
    assert close(detector.binary_loss(binary([0.9, 0.2], [0.5, 0.5]), tensor([0, 2]), alpha=0.8), 0.5874)
    assert close(detector.binary_loss(binary([0.9, 0.2]), tensor([0]), alpha=0.0), -math.log(0.9 * 0.8) / 2)


def test_finch_equals_its_authors_package():
    with warnings.catch_warnings(action="ignore"):
        from finch import FINCH
    points = torch.randn(400, 6, generator=generator())
    expected = FINCH(points.numpy(), ensure_early_exit=False)[0].T
    assert len(expected) >= 2
    for ours, theirs in zip(finch.levels(points, generator()), expected):
        assert adjusted_rand_score(ours, theirs) == 1
    theirs = FINCH(points.numpy(), req_clust=7, ensure_early_exit=False)[2]
    assert adjusted_rand_score(finch.exactly(points, 7, generator()), theirs) == 1
    assert finch.exactly(points[:1], 7, generator()).tolist() == [0]


def test_eaoa_terms():
    logits = tensor([[2.0, 1, 0]])
    assert close(eaoa.aleatoric(logits), [-1.0943]) and close(eaoa.epistemic(logits), [-1.6201])
    votes = eaoa.vote_logits(tensor([[4, 2, 3]]), tensor([20, 10, 30]))
    assert close(votes[0], [3, 3, 1.5]) and close(eaoa.epistemic(votes), [-1.9917])
    assert close(eaoa.epistemic(eaoa.vote_logits(tensor([[4, 2, 0]]), tensor([20, 10, 0]))), [-3 - math.log(2)])


def test_eaoa_steers_its_shortlist():
    strategy, lengths = eaoa.EAOA(), []
    for inliers in (14, 12, 6, 13, 11):
        strategy.observe(Answers(torch.arange(20), (torch.arange(20) >= inliers) * 2, 2, generator()))
        lengths.append(strategy.k)
    assert lengths == [6, 6, 5, 5, 5]


@pytest.mark.parametrize("name", ["lfosa", "eoal", "eaoa", "similar", "ccal"])
def test_open_set_strategies_avoid_clear_outliers(name):
    targets = torch.arange(400).remainder(5).clamp_max(2)
    features = 3 * torch.eye(8)[targets] + 0.4 * torch.randn(400, 8, generator=generator())
    probs = features[:, :3].softmax(1)
    known = {"labeled_features": features[:40], "labeled_probs": probs[:40], "labeled_targets": targets[:40]}
    picks = select(name, 10, probs=probs[40:], features=features[40:], outlier_class=True, **known)
    assert (targets[40:][picks] < 2).sum() >= 9
