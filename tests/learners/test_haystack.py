"""The kernel learner and inlier_herding where inliers are rare."""

import numpy as np
import pytest
import torch
from helpers import generator, rows

from alkit import load_model
from alkit.learners.evidence import Guesses, fit_weights, logits_of
from alkit.learners.haystack import HaystackModel
from alkit.strategies.inlier_herding import class_turns


def test_the_answers_recover_the_true_weights_and_distrust_a_wrong_name():
    plain, by_name = 2 * torch.randn(2, 20_000, 2, generator=generator())
    guesses = Guesses(plain - 2, by_name, torch.randn(20_000, 1, generator=generator(1)))
    logits = torch.nn.functional.pad(logits_of(torch.tensor([1.2, -1, 0.4, 0.3, 0, 0, 0.3, -0.3]), guesses), (0, 1))
    answers = torch.multinomial(logits.softmax(1), 1, generator=generator())[:, 0]
    found = fit_weights(guesses, answers, torch.ones(20_000))
    assert found[[0, 2]].tolist() == pytest.approx([1.2, 0.4], abs=0.06)
    assert (found[3] + found[6:]).tolist() == pytest.approx([0.6, 0], abs=0.05)


def test_an_example_that_does_not_fit_its_name_lowers_the_trust_before_any_answer():
    nothing, pool = (
        Guesses(torch.empty(0, 3), torch.empty(0, 3), torch.empty(0, 1)),
        torch.randn(999, 3, generator=generator()),
    )
    found = fit_weights(nothing, torch.empty(0, dtype=int), torch.empty(0), (torch.tensor([3, -1, torch.nan]), pool))
    assert found[-3] > 0.1 and found[-2] < -0.1 and found[-1] == 0


def test_a_class_that_has_found_little_gets_more_turns():
    assert class_turns(torch.tensor([1, 13, 13]), 12, generator())[0].bincount().tolist() == [6, 3, 3]


def haystack(inliers, outlier_classes=40):
    draws = np.random.default_rng(0)
    centres, arrays = draws.standard_normal((3 + outlier_classes, 24)), {}
    for part, counts in {"train": [inliers] * 3 + [75] * outlier_classes, "test": [20] * len(centres)}.items():
        labels = np.arange(len(centres)).repeat(counts)
        arrays |= {f"x_{part}": centres[labels] + 0.8 * draws.standard_normal((len(labels), 24)), f"y_{part}": labels}
    np.savez("hay.npz", **arrays)
    return "fit --data arrays --data.path hay.npz --data.inliers 0,1,2 --strategy inlier_herding"


def test_one_default_serves_a_haystack_and_a_pool_of_inliers(alkit):
    fit = f"{haystack(11)} --data.initial_per_class 1 --rounds 3 --budget 15"
    alkit(f"{fit} --out new")
    alkit(f"{fit} --model.edition 1 --out first")
    new, first = (float(rows(f"{run}/metrics.csv")[-1]["inlier_recall"]) for run in ("new", "first"))
    assert new >= 0.8 and new > first + 0.1 and float(rows("new/metrics.csv")[1]["inlier_rate"]) > 0.5
    model, arrays = load_model("new"), np.load("hay.npz")
    assert isinstance(model.predictor, HaystackModel)
    expected = [float(m.predict(arrays["x_train"])[:, :3].sum()) for m in (model, load_model("first"))]
    assert 33 / 2.5 < expected[0] < 33 * 2.5 < expected[1]  # The pool has 33 inliers.

    alkit(f"{haystack(300, 0)} --data.initial_per_class 1 --rounds 2 --budget 15 --out common")
    model = load_model("common")
    assert (
        not isinstance(model.predictor, HaystackModel)
        and model.predict(np.load("hay.npz")["x_test"])[:, 3].mean() < 0.2
    )


def test_an_ensemble_keeps_its_members_in_a_haystack(alkit):
    fit = f"{haystack(11)} --data.initial_per_class 3 --rounds 2 --budget 15 --strategy vr --model.learner kernel"
    alkit(f"{fit} --out new")
    alkit(f"{fit} --model.edition 1 --out first")
    assert rows("new/labels.csv") == rows("first/labels.csv")
    assert load_model("new").predictor.alpha.shape[1] == 5
