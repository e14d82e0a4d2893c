import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import generator, unit_vectors

from alkit.strategies.similar.gradients import Gradients
from alkit.strategies.similar.objectives import flcmi, logdetcmi


def at(*degrees, shifted=False):
    return Gradients(torch.ones(len(degrees), 1).double(), unit_vectors(*degrees), shifted)


@pytest.mark.parametrize(
    ("function", "shifted", "private", "picks", "gains"),
    [
        (flcmi, False, [120], [1, 2], [2.4485, 0.1188]),
        (flcmi, True, [120], [1, 2], [1.5611, 0.0594]),
        (logdetcmi, False, [120], [1, 2], [0.3577, 0.1689]),
        (logdetcmi, True, [120], [1, 2], [0.3359, 0.1412]),
        (flcmi, False, [], [2], [3.1364]),
        (logdetcmi, False, [], [2], [0.3550]),
    ],
)
def test_worked_examples(function, shifted, private, picks, gains):
    sets = (at(*degrees, shifted=shifted) for degrees in [(0, 20, 50, 100, 170), (10, 60), private])
    got = function(*sets, len(picks), generator())
    assert got[0].tolist() == picks and got[1].tolist() == pytest.approx(gains, abs=1e-4)


def random_sets():
    draw = generator()
    probs, features = (3 * torch.randn(90, 4, generator=draw)).softmax(1), torch.randn(90, 5, generator=draw)
    targets = torch.cat([probs[:70].argmax(1), torch.arange(12) % 3, torch.full((8,), 3)])
    dense = F.normalize(
        ((probs - F.one_hot(targets))[:, :, None] * F.pad(features, (0, 1), value=1.0)[:, None]).flatten(1)
    )
    gradients = Gradients.of(probs, features, targets, shifted=False)
    return (gradients[:70], gradients[70:82], gradients[82:]), (dense @ dense.T).double()


def test_flcmi_equals_submodlib():
    from submodlib import FacilityLocationConditionalMutualInformationFunction as FLCMI

    sets, kernel = random_sets()
    blocks = [np.ascontiguousarray(block) for block in kernel[:70].split([70, 12, 8], 1)]
    peer = FLCMI(70, 12, 8, data_sijs=blocks[0], query_sijs=blocks[1], private_sijs=blocks[2])
    expected = peer.maximize(8, "NaiveGreedy", stopIfZeroGain=False, stopIfNegativeGain=False, show_progress=False)
    picks, gains = flcmi(*sets, 8, generator())
    assert gains.tolist() == pytest.approx([gain for _, gain in expected], abs=1e-4)
    assert peer.evaluate(set(picks.tolist())) == pytest.approx(gains.sum().item(), abs=1e-4)


def test_logdetcmi_equals_greedy_on_determinants():
    sets, kernel = random_sets()
    scale = torch.tensor([1.0] * 70 + [0.9] * 12 + [0.8] * 8).double()
    kernel[:70] *= scale
    kernel[70:, :70] *= scale[70:, None]
    kernel += 2 * torch.eye(90)
    query, private = list(range(70, 82)), list(range(82, 90))

    def objective(picks):
        logdets = [
            kernel[rows][:, rows].logdet()
            for rows in (picks + private, query + private, picks + query + private, private)
        ]
        return float(logdets[0] + logdets[1] - logdets[2] - logdets[3])

    expected = []
    for _ in range(6):
        expected.append(max(set(range(70)) - set(expected), key=lambda pick: objective([*expected, pick])))
    picks, gains = logdetcmi(*sets, 6, generator(), eta=0.9, nu=0.8, ridge=2.0)
    assert picks.tolist() == expected and gains.sum().item() == pytest.approx(objective(expected), abs=1e-4)


@pytest.mark.parametrize(("function", "options"), [(flcmi, {"sample": 30}), (logdetcmi, {"sample": 30})])
def test_stochastic_greedy_comes_close(function, options):
    sets, _ = random_sets()
    picks, gains = function(*sets, 8, generator(), **options)
    assert len(picks.unique()) == 8 and gains.sum() > 0.85 * function(*sets, 8, generator())[1].sum()
