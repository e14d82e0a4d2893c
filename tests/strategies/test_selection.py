"""`alkit.select`, and the fast kernels against dense versions and other libraries."""

import itertools
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import generator
from scipy.stats import chisquare

from alkit import AlkitError, select
from alkit.kernels import coverage, neighbours, seeding
from alkit.kernels.gradients import residuals
from alkit.kernels.ranking import rank_in_group
from alkit.strategies import coreset


def clustered(count, dim=8, clusters=12, spread=0.4, seed=0):
    draw = generator(seed)
    centres = torch.randn(clusters, dim, generator=draw)
    return centres[torch.arange(count) % clusters] + spread * torch.randn(count, dim, generator=draw)


@pytest.mark.parametrize("shortlist", [5, 2048])
def test_coreset_equals_scikit_activeml(monkeypatch, shortlist):
    from skactiveml.pool import CoreSet

    monkeypatch.setattr(coreset, "_SHORTLIST", shortlist)
    points = clustered(520).numpy() + 100
    expected = CoreSet().query(points.astype(float), np.r_[np.full(500, np.nan), np.zeros(20)], batch_size=60)
    assert select("coreset", 60, features=points[:500], labeled_features=points[500:]).tolist() == expected.tolist()


@pytest.mark.parametrize("proposals", [2, 16])
def test_badge_draws_like_a_dense_version(monkeypatch, proposals):
    monkeypatch.setattr(seeding, "_PROPOSALS", proposals)
    probs, features = torch.randn(6, 3, generator=generator(3)).softmax(1), clustered(6, dim=3, clusters=2)
    gradients = ((probs - F.one_hot(probs.argmax(1), 3))[:, :, None] * features[:, None]).flatten(1).double()
    distances, first = torch.cdist(gradients, gradients).square(), int(gradients.norm(dim=1).argmax())
    exact = Counter()
    for rest in itertools.permutations(set(range(6)) - {first}, 3):
        picks, chance = [first, *rest], 1.0
        for step in range(1, 4):
            nearest = distances[picks[:step]].amin(0)
            chance *= float(nearest[picks[step]] / nearest.sum())
        exact[first, *rest[:1], *sorted(rest[1:])] += chance
    draws = [select("badge", 4, probs=probs, features=features, seed=seed).tolist() for seed in range(1500)]
    seen = Counter((*picks[:2], *sorted(picks[2:])) for picks in draws)
    assert chisquare([seen[key] for key in exact], [1500 * chance for chance in exact.values()]).pvalue > 0.001


def test_seeding_covers_duplicates_before_it_repeats_them():
    points = clustered(5).repeat(400, 1)
    for seed in range(5):
        picks = seeding.kmeans_pp([points], 8, generator(seed))
        assert len(picks.unique()) == 8 and len((picks[:5] % 5).unique()) == 5


def test_a_confident_residual_keeps_its_direction():
    assert residuals(torch.tensor([[1.0, 1e-12, 3e-12]]))[0].tolist() == pytest.approx(
        [-4e-12, 1e-12, 3e-12], abs=1e-18
    )


@pytest.mark.parametrize("keep", [0, 1 << 26])
def test_lazy_coverage_equals_naive_greedy(monkeypatch, keep):
    monkeypatch.setattr(coverage, "_KEEP_UP_TO", keep)
    similarity, weights = (
        torch.rand(200, 150, generator=generator()).double(),
        torch.rand(150, generator=generator(1)).double(),
    )
    covered, expected = torch.full((150,), 0.3).double(), []
    picks, _ = coverage.greedy_coverage(lambda some: similarity[some], 200, covered, 25, generator(), weights)
    for _ in range(25):
        expected.append(int(((similarity - covered).relu() @ weights).argmax()))
        covered = torch.maximum(covered, similarity[expected[-1]])
    assert picks.tolist() == expected


def test_max_herding_equals_scikit_activeml():
    from skactiveml.pool import MaxHerding

    points = clustered(205).double().numpy()
    peer = MaxHerding(metric="rbf", metric_dict={"gamma": 1.0})
    expected = peer.query(points, np.r_[np.full(200, np.nan), np.zeros(5)], batch_size=10)
    assert select("max_herding", 10, features=points[:200], labeled_features=points[200:]).tolist() == expected.tolist()


def test_typiclust_equals_scikit_activeml_on_clear_clusters():
    from skactiveml.pool import TypiClust

    points = clustered(200, clusters=6, spread=0.02).double().numpy()
    expected = TypiClust(random_state=0).query(points, np.r_[np.full(198, np.nan), 0, 0], batch_size=4)
    assert set(select("typiclust", 4, features=points[:198], labeled_features=points[198:]).tolist()) == set(expected)


def test_inlier_herding_wants_doubtful_inliers_of_different_kinds():
    sure, outlier, doubtful = [0.999, 0.001, 0.0], [0.005, 0.005, 0.99], [0.5, 0.45, 0.05]
    probs = torch.tensor([sure] * 10 + [outlier] * 10 + [doubtful] * 20)
    features = torch.eye(5)[torch.arange(40) // 10]
    picks = select(
        "inlier_herding", 2, probs=probs, features=features, labeled_features=torch.eye(5)[4:], outlier_class=True
    )
    assert sorted((picks // 10).tolist()) == [2, 3]


def test_neighbours_exact_and_approximate(monkeypatch):
    points = F.normalize(clustered(4000, dim=16, clusters=40))
    expected = (points @ points.T).fill_diagonal_(-2).topk(5).indices
    assert (neighbours.nearest_neighbours(points, 5, generator()) == expected).float().mean() > 0.999
    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 100)
    assert (neighbours.nearest_neighbours(points, 5, generator()) == expected).float().mean() > 0.98


def test_rank_in_group():
    assert rank_in_group(torch.tensor([4, 0, 3, 1, 2]), torch.tensor([7, 7, 2, 2, 7])).tolist() == [0, 1, 0, 2, 1]


PROBS, FEATURES = np.full((4, 2), 0.5), np.eye(4)


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("badge", {"probs": PROBS}, "needs the argument features"),
        ("entropy", {"features": FEATURES}, "needs the argument probs"),
        ("coreset", {"features": FEATURES}, "needs the argument labeled_features"),
        ("lfosa", {"features": FEATURES, "labeled_features": FEATURES}, "needs the argument labeled_targets"),
        ("badge", {"probs": PROBS, "features": FEATURES * np.nan}, "^features contains NaN"),
        ("badge", {"probs": PROBS[:3], "features": FEATURES}, "probs has 3 rows, features has 4"),
        ("entropy", {"probs": PROBS * 3}, "^probs must be probabilities.*logits"),
        ("entropy", {"probs": PROBS, "labeled_probs": PROBS - 1}, "^labeled_probs must be probabilities"),
        ("entropy", {"probs": PROBS, "labeled_targets": [0, 2]}, "labeled_targets holds 2"),
        ("entropy", {"probs": PROBS, "labeled_targets": [0, -1]}, "labeled_targets must be class numbers"),
        ("coreset", {"features": FEATURES, "labeled_features": FEATURES[:, :3]}, "labeled_features has 3 columns"),
        ("vr_filter", {"probs": PROBS}, "outlier_class"),
        ("similar", {"probs": PROBS, "fuction": "flcmi"}, "fuction"),
    ],
)
def test_select_names_the_argument_at_fault(name, inputs, message):
    with pytest.raises(AlkitError, match=message):
        select(name, 2, **inputs)


def test_select_takes_arrays_as_they_come_and_leaves_them_alone():
    features = clustered(30).half().numpy()
    np.save("features.npy", features)
    mapped = np.load("features.npy", mmap_mode="r")
    expected = select("coreset", 5, features=features.astype(float), labeled_features=features[:2])
    assert torch.equal(select("coreset", 5, features=mapped, labeled_features=features[1::-1]), expected)
    assert len(select("coreset", 99, features=features, labeled_features=features[:0])) == 30
    assert np.array_equal(features, mapped)


def test_select_imports_no_lightning_and_help_no_torch():
    script = (
        "import sys, alkit, alkit.cli; alkit.cli.main(['--help']); assert 'torch' not in sys.modules\n"
        "import numpy as np; x = np.eye(4)\n"
        "for name in ('badge', 'lfosa'):\n"
        "    alkit.select(name, 2, probs=x, features=x, labeled_features=x, labeled_targets=range(4))\n"
        "assert not [name for name in sys.modules if name.split('.')[0] in ('lightning', 'pytorch_lightning')]"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_large_budget_is_herded_in_parts_that_count_each_others_picks(monkeypatch):
    points = torch.randn(300, 8, generator=generator())
    sizes = []

    def herd(budget):
        def features(some):
            sizes.append(len(some))
            return points[some]

        return coverage.herding_in_parts(features, torch.arange(300), points[:0], budget, generator(), (300, 2))

    whole = herd(30)
    monkeypatch.setattr(coverage, "_KEEP_UP_TO", 20**2)
    assert herd(30).equal(whole) and sizes == [300, 300, 290, 280]
