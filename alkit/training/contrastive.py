"""Contrastive pre-training, cached so that all runs and strategies on the same images share it.

SimCLR: Chen, Kornblith, Norouzi and Hinton, ICML 2020. CSI: Tack, Mo, Jeong and Shin, NeurIPS 2020.
"""

from dataclasses import asdict, replace

import torch
import torch.nn.functional as F
from filelock import FileLock
from torch import Tensor, nn

from alkit import console, seeds, tensor_files
from alkit.data.store import Store
from alkit.data.views import Views
from alkit.files import cache_folder, digest
from alkit.models.network import Blueprint, Encoder
from alkit.options import Augmentation, Pretraining
from alkit.training.engine import Engine, Phase
from alkit.training.feed import Feed, Stream
from alkit.training.objective import Objective, Step


class Contrastive(Objective):
    """SimCLR; with `rotations` CSI, where each quarter turn is another image and a head names the turn."""

    def __init__(self, encoder: Encoder, settings: Pretraining, rotations: bool, gather: bool = False) -> None:
        # lightly is slow to import, and most runs do not need it.
        from lightly.loss import NTXentLoss
        from lightly.models.modules import SimCLRProjectionHead

        super().__init__()
        self.encoder, self.min_area = encoder, settings.min_area
        self.projection = SimCLRProjectionHead(encoder.dim, encoder.dim, 128, batch_norm=False)
        self.rotation = nn.Linear(encoder.dim, 4) if rotations else None
        self.criterion = NTXentLoss(settings.temperature, gather_distributed=gather)

    def forward(self, images: Tensor) -> Tensor:
        """Embeddings [n, 128], not normalised."""
        return self.projection(self.encoder(images))

    def loss(self, step: Step) -> Tensor:
        images = step.batches[0].inputs
        turns = range(1 if self.rotation is None else 4)
        views = [step.views.contrastive(torch.cat([images, images]), self.min_area, turns=turn) for turn in turns]
        features = self.encoder(torch.cat(views))
        first, second = self.projection(features).float().view(len(turns), 2, len(images), -1).unbind(1)
        loss = self.criterion(first.flatten(0, 1), second.flatten(0, 1))
        if self.rotation is not None:
            turned = torch.arange(len(features), device=features.device) // (2 * len(images))
            loss = loss + F.cross_entropy(self.rotation(features).float(), turned)
        return loss


def train_contrastive(
    engine: Engine,
    store: Store,
    views: Views,
    blueprint: Blueprint,
    settings: Pretraining,
    rotations: bool = False,
) -> Contrastive:
    """Train on every image of the store, or resume, or load the finished result."""
    name, ranks = "CSI" if rotations else "SimCLR", engine.ranks
    views = replace(views, augment=Augmentation(flip=views.augment.flip))
    start = tensor_files.state_digest(blueprint.weights or {})
    network = asdict(replace(blueprint, weights=None))
    key = digest(name, store.fingerprint, network, start, views.augment.flip, asdict(settings))
    path = cache_folder("pretrained") / f"{key}.pt"
    checkpoint = path.with_suffix(".resume")

    with seeds.seeded(settings.seed, name):
        objective = Contrastive(blueprint.build(), settings, rotations, gather=ranks.world > 1)
    with ranks.holding(FileLock(path.with_suffix(".lock"))):
        state = ranks.first(lambda: tensor_files.load_if_whole(path))
        if state is None:
            streams, seed = [Stream(torch.arange(len(store)))], seeds.derive(settings.seed, name)
            feed = Feed(streams, settings, store, views, seed, ranks.rank, ranks.world)
            verb = "Resuming" if checkpoint.exists() else "Starting"
            console.say(f"{verb} {name} pre-training: {feed.epochs} epochs on {len(store):,} images.")
            engine.fit(Phase(objective, feed, name, checkpoint=checkpoint))
            state = ranks.broadcast({key: value.cpu() for key, value in objective.state_dict().items()})
            ranks.first(lambda: tensor_files.save(path, state))
            ranks.first(lambda: checkpoint.unlink(missing_ok=True))
    objective.load_state_dict(state)
    return objective.to(engine.device).eval()
