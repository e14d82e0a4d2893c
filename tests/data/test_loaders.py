"""A datamodule with a plain Trainer and a module of the user's own."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY, blobs, colour_folders
from lightning import LightningModule, Trainer

from alkit import AlkitError, select
from alkit.datamodules.arrays import Arrays
from alkit.datamodules.digits import Digits
from alkit.datamodules.folder import Folder


class Mine(LightningModule):
    def __init__(self, outputs):
        super().__init__()
        self.linear = torch.nn.Linear(64, outputs)

    def forward(self, images):
        return self.linear(images.flatten(1))

    def training_step(self, batch):
        return F.cross_entropy(self(batch[0]), batch[1])

    def test_step(self, batch):
        self.log("accuracy", (self(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.05)


@pytest.mark.filterwarnings("ignore")
def test_a_plain_trainer_fits_tests_and_predicts():
    torch.manual_seed(0)
    data = Digits()
    module, trainer = Mine(data.num_classes + 1), Trainer(max_epochs=30, logger=False, accelerator="cpu")
    trainer.fit(module, data)
    assert trainer.test(module, data)[0]["accuracy"] > 0.6
    probs = torch.cat(trainer.predict(module, data)).softmax(1)
    assert probs.shape == (1246, 5)
    targets = data.reveal(select("margin", 50, probs=probs))
    assert 0 < (targets == 4).sum() < 50
    assert (len(data.train_dataloader().dataset), len(data.predict_dataloader().dataset)) == (62, 1196)


def test_the_loaders_hold_the_split_of_a_run_and_no_hidden_label(alkit):
    alkit(f"fit {TINY} --rounds 0 --seed 3 --out run")
    split, data = json.loads(Path("run/split.json").read_text()), Digits(pool_size=60).configure_loaders(100, seed=3)
    source = data.load().train

    def pictures(images):
        return sorted(image.tobytes() for image in images)

    [(labeled, targets)], [pool] = data.train_dataloader(), data.predict_dataloader()
    for part, images in {"initial": labeled, "pool": pool}.items():
        wanted = source.inputs.array[list(map(int, split[part]))]
        assert pictures((images * 255).round().byte().numpy()) == pictures(wanted)
    assert targets.bincount().tolist() == [3] * 4
    assert data.predict_dataloader().dataset.targets is None and len(data.train_dataloader().dataset.targets) == 12


def test_a_sorted_source_gives_no_sorted_pool_and_reveal_keeps_pairs_together():
    blobs(spread=0.01)
    data = Arrays(path="blobs.npz").configure_loaders(1000)
    [pool] = data.predict_dataloader()
    targets = data.reveal(range(60))
    assert len(targets.unique()) == 6
    arrays = np.load("blobs.npz")
    assert (
        torch.cdist(pool[:60].double(), torch.tensor(arrays["x_test"])).argmin(1).div(20).floor().equal(targets.float())
    )
    for wrong in ([0, 0], [-1], [10_000]):
        with pytest.raises(AlkitError, match="distinct positions"):
            data.reveal(wrong)


def test_files_come_at_the_size_that_is_asked_for():
    data = Folder(root=str(colour_folders("colours"))).configure_loaders(4, image_size=20)
    images, _ = next(iter(data.test_dataloader()))
    assert images.shape == (4, 3, 20, 20) and 0 <= images.min() < images.max() <= 1
