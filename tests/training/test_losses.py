"""alkit's own LARS and NT-Xent against lightly's, and the rows that pad a batch."""

from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from helpers import generator
from lightly.loss import NTXentLoss
from lightly.utils.lars import LARS as LightlyLARS
from torch import nn

from alkit import Pretraining
from alkit.config.options import Augmentation
from alkit.data.augmenter import FeatureAugmenter
from alkit.models.network import EncoderSpec, Network
from alkit.selection import array_round
from alkit.strategies.eaoa import _Detector
from alkit.strategies.eoal.detector import Detector
from alkit.strategies.mqnet.networks import LossPredictor
from alkit.strategies.tbu.freematch import FreeMatch
from alkit.training.contrastive import Contrastive, ContrastiveLoss
from alkit.training.objective import Batch, Classification, Step
from alkit.training.optimizers import LARS


@pytest.mark.parametrize("decay", [0, 0.01])
def test_lars_equals_lightlys(decay):
    ours = nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Linear(4, 2)).double()
    theirs, inputs = deepcopy(ours), torch.randn(9, 5, generator=generator()).double()
    optimizers = (
        LARS(list(ours.parameters()), 0.3, decay),
        LightlyLARS(theirs.parameters(), 0.3, 0.9, weight_decay=decay),
    )
    for module, optimizer in zip((ours, theirs), optimizers):
        module[0].bias.requires_grad_(False)  # Before a norm, its gradient is rounding noise.
        for _ in range(4):
            optimizer.zero_grad()
            module(inputs).sin().sum().backward()
            optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-7, rtol=1e-6)


def test_nt_xent_equals_lightlys():
    views = torch.randn(2, 7, 5, generator=generator(), requires_grad=True)
    losses = [loss(0.2)(*views) for loss in (ContrastiveLoss, NTXentLoss)]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, views) for loss in losses))


class Unchanged(FeatureAugmenter):
    def strong(self, batch):
        return batch.flip(1)

    def contrastive(self, batch, min_area, turns=0):
        return batch + turns + (torch.arange(len(batch)) >= len(batch) // 2)[:, None]


@pytest.mark.parametrize("name", ["mqnet", "simclr", "csi", "eaoa", "eoal", "freematch"])
def test_padding_changes_no_loss(name):
    features, targets = torch.randn(8, 4, generator=generator()), torch.arange(8) % 3
    round = array_round({"features": features}, {"features": features, "targets": targets}, True, 0)
    network = Network(EncoderSpec("mlp", (4,), [0.0] * 4, [2.0]).build(), 3)
    objective = {
        "mqnet": lambda: Classification(network, LossPredictor(network.encoder.stage_dims)),
        "simclr": lambda: Contrastive(network.encoder, Pretraining(), False),
        "csi": lambda: Contrastive(network.encoder, Pretraining(), True),
        "eaoa": lambda: _Detector(network, (-25, 7), 0.01),
        "eoal": lambda: Detector(round, network),
        "freematch": lambda: FreeMatch(round, network, 0.5),
    }[name]()
    objective.before_epoch()

    def loss(padding):
        rows = torch.cat([torch.arange(6), torch.arange(padding)])
        batch = Batch(features[rows], targets[rows], (torch.arange(len(rows)) < 6).float(), rows, 6, padding)
        step = Step([batch], Unchanged(0, Augmentation(dropout=0)), 0, 10)
        state = deepcopy(objective.state_dict())
        value = objective.loss(replace(step, batches=[batch, batch]) if name == "freematch" else step)
        objective.load_state_dict(state)
        return value.item()

    assert loss(3) == pytest.approx(loss(0), rel=1e-5)
