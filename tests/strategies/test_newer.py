"""E²OAL and UHerding against worked values."""

import pytest
import torch
from helpers import blobs, generator, rows, unit_vectors

from alkit import Answers, load_model
from alkit.kernels import greedy_coverage, herding
from alkit.strategies import e2oal, uherding
from alkit.strategies.e2oal import clusters, learner


def near(expected):
    return pytest.approx(expected, abs=1e-4)


def test_e2oals_cluster_quality_and_loss():
    score, others = clusters.quality(torch.tensor([[3, 0, 1], [1, 2, 0], [0, 0, 2], [0, 1, 2]]))
    assert score == near(0.7368) and others.tolist() == [False, False, True, True]
    logits = torch.tensor([[2.0, 1, 0]])
    assert [float(term) for term in learner.evidential_terms(logits, torch.tensor([0]))] == near([0.5198, 0.7269])
    assert learner.purity(logits, 2).tolist() == [2] == learner.purity(logits, 3).tolist()


def test_e2oal_gives_kinds_of_outlier_classes_of_their_own():
    features, targets = (
        unit_vectors(*[0] * 5, *[90] * 5, *[180] * 5, *[270] * 5).float(),
        torch.arange(20).div(5).long().clamp_max(2),
    )
    found, count = clusters.cluster_targets(features, targets, 2, generator())
    assert found[:10].equal(targets[:10]) and count in (3, 4) and found[10:].min() >= 2 and found.max() < count
    assert clusters.cluster_targets(features[:10], targets[:10], 2, generator())[1] == 2


def test_e2oals_informativeness_shortlist_and_control():
    probs = torch.tensor([[0.7, 0.2, 0.1]])
    assert [float(e2oal.informativeness(probs, js)) for js in (False, True)] == near([0.0928, 0.0088])
    chances, worth = torch.tensor([1, 0.9, 0.6, 0.2, 0.1]), torch.tensor([0.1, 0.3, 0.2, 0.5, 0.4])
    assert [e2oal.shortlist_length(chances, worth, 2, target) for target in (0.6, 0)] == [4, 5]
    strategy, targets = e2oal.E2OAL(), []
    for inliers in (4, 7, 1):
        strategy.observe(Answers(torch.arange(10), (torch.arange(10) >= inliers).long(), 1, generator()))
        targets.append(strategy.rho)
    assert targets == near([0.8, 0.7, 1])


def test_e2oals_own_network_is_the_model(alkit):
    alkit(f"fit {blobs()} --strategy e2oal --rounds 2 --budget 20 --out run")
    assert float(rows("run/metrics.csv")[-1]["accuracy"]) > 0.9 and isinstance(
        load_model("run").predictor, learner.TwoHeads
    )


def test_uherdings_uncertainty_temperature_and_radius():
    assert [float(uherding.uncertainty(torch.tensor([[2.0, 1, 0]]), t)) for t in (1, 2)] == near([0.5795, 0.8007])
    assert uherding.fit_temperature(torch.tensor([[4.0, 0]] * 4), torch.tensor([0, 0, 0, 1])) == 3.6
    assert [uherding.radius(unit_vectors(*angles)) for angles in [(0, 60), (0, 0, 180), (5,), ()]] == near([1, 2, 1, 1])


def test_uherdings_picks():
    pool, labeled = unit_vectors(20, 100, 120, 200), unit_vectors(0, 60)
    weights, kernel = torch.tensor([1, 0.9, 0.3, 0.1]).double(), lambda a, b: (-(torch.cdist(a, b) ** 2)).exp()
    covered = kernel(pool, labeled).amax(1)
    assert covered.tolist() == near([0.8864, 0.6263, 0.3679, 0.0292])
    assert greedy_coverage(lambda some: kernel(pool[some], pool), 4, covered, 1, generator(), weights)[
        1
    ].tolist() == near([0.4985])
    assert [herding(pool, labeled, 2, generator(), weights=w).tolist() for w in (weights, None)] == [[1, 0], [2, 3]]
