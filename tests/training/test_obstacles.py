"""The public check for what a GPU cannot replay."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import generator

from alkit import Objective, Pretraining, Strategy
from alkit.config.options import HeadOptions
from alkit.learners.heads import _BatchedHeads
from alkit.models.network import EncoderSpec, Network
from alkit.strategies.mqnet.networks import LossPredictor
from alkit.testing import ReplayWarning, check_objective, check_strategy
from alkit.training.contrastive import Contrastive
from alkit.training.objective import Classification

TEMPERATURES = iter(range(1, 1000))


def network(backbone="small_cnn"):
    return Network(EncoderSpec(backbone, (3, 16, 16), [0.5] * 3, [0.25] * 3).build(), 3)


class Planted(Objective):
    def __init__(self, network, fault):
        super().__init__()
        self.network, self.fault, self.calls = network, fault, 0

    def loss(self, step):
        [batch] = step.batches
        losses = F.cross_entropy(self.network(step.views.weak(batch.inputs))[0], batch.targets, reduction="none")
        return self.fault(self, losses, step).mean()


class WaitsBackwards(torch.autograd.Function):
    forward = staticmethod(lambda context, values: values.clone())
    backward = staticmethod(lambda context, gradient: gradient / gradient.max().item())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda self, x, step: x / x.sum().item(), r"\.item\(\) makes the host wait"),
        (lambda self, x, step: x if x.sum() > 0 else -x, r"bool\(tensor\) makes the host wait"),
        (lambda self, x, step: x * len(x.tolist()), r"\.tolist\(\)"),
        (lambda self, x, step: x[step.batches[0].targets == 1], "boolean mask"),
        (lambda self, x, step: x * (x > 0).nonzero().numel(), "nonzero makes the host wait"),
        (lambda self, x, step: x * len(step.batches[0].targets.unique()), "makes the host wait"),
        (lambda self, x, step: x[:, None] * F.one_hot(step.batches[0].targets), "makes the host wait"),
        (lambda self, x, step: WaitsBackwards.apply(x), "makes the host wait"),
        (lambda self, x, step: x[:2] * torch.tensor([1.0, 2.0]), "built from Python data"),
        (lambda self, x, step: x[[0, 1]], "built from Python data"),
        (lambda self, x, step: x * torch.rand(8), "without a device"),
        (lambda self, x, step: x * step.progress, "use step.progress_tensor"),
        (lambda self, x, step: x * (step.index < 10**6), "use step.progress_tensor"),
        (lambda self, x, step: x / next(TEMPERATURES), "a Python value behind it would be frozen"),
        (lambda self, x, step: x * (random.random() < 2), "Python's or NumPy's generator"),
        (lambda self, x, step: x * np.random.beta(1, 1), "Python's or NumPy's generator"),
        (lambda self, x, step: x * torch.rand(8, generator=generator(), device=x.device), "another generator"),
        (lambda self, x, step: setattr(self, "calls", self.calls + 1) or x, "changes Planted.calls in Python"),
        (lambda self, x, step: setattr(self, "last", x.detach()) or x, "changes Planted.last in Python"),
    ],
)
def test_a_planted_fault_is_found(fault, message):
    objective = Planted(network(), fault)
    before = {name: value.clone() for name, value in objective.state_dict().items()}
    with pytest.raises(AssertionError, match=message):
        check_objective(objective)
    torch.testing.assert_close(objective.state_dict(), before, atol=0, rtol=0)
    assert objective.calls == 0


def test_the_line_of_a_fault_is_named():
    def fault(self, losses, step):
        return losses[losses > 0]

    with pytest.raises(AssertionError, match=f"test_obstacles.py:{fault.__code__.co_firstlineno + 1}"):
        check_objective(Planted(network(), fault))


def test_lightlys_loss_is_found():
    from lightly.loss import NTXentLoss

    with pytest.raises(AssertionError, match="boolean mask"):
        check_objective(Planted(network(), lambda self, x, step: NTXentLoss()(*x.view(2, 2, 2))))


@pytest.mark.parametrize("backbone", ["small_cnn", "small_resnet", "resnet18", "wrn28_2"])
def test_the_cores_objectives_pass(backbone):
    net = network(backbone)
    check_objective(Classification(net))
    check_objective(Classification(net, LossPredictor(net.encoder.stage_dims)), streams=2)
    for rotations in (False, True):
        check_objective(Contrastive(net.encoder, Pretraining(), rotations))
    check_objective(_BatchedHeads(5, 3, torch.ones(8, 2), HeadOptions()), shape=(5,), streams=2)


def test_check_strategy_tells_the_author():
    class Mine(Strategy):
        def select(self, round, budget):
            objective = Planted(round.network(round.num_classes + 1), lambda self, x, step: x[x > 0])
            round.train(objective, round.labeled.stream())
            return torch.arange(budget)

    with pytest.warns(ReplayWarning, match="Planted: indexing with a boolean mask"):
        assert "test_obstacles.py" in check_strategy(Mine)[0]
