"""From a source's inputs to what learners train on: stored images, or a frozen backbone's features."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from alkit import seeds
from alkit.data.folders import stamp
from alkit.data.inputs import ArrayInputs, Inputs
from alkit.data.store import Store, decode
from alkit.data.views import FeatureViews, Views
from alkit.files import cache_folder, digest
from alkit.models import hub
from alkit.models.network import Blueprint, Encoder, folded
from alkit.models.weights import read_weights
from alkit.options import ModelOptions
from alkit.tensor_files import state_digest
from alkit.training.contrastive import train_contrastive
from alkit.training.engine import Engine
from alkit.training.feature_bank import banked_features


class Frontend:
    """Everything is lazy, so a run whose features are cached never loads its backbone."""

    def __init__(
        self, options: ModelOptions, train: Inputs, engine: Engine, weights: dict[str, Tensor] | None = None
    ) -> None:
        """`weights` are the backbone's, from a saved model."""
        self.options, self.train, self.engine, self._weights = options, train, engine, weights
        self.name = options.backbone or "small_cnn"

    @cached_property
    def preprocessing(self) -> hub.Preprocessing:
        own = hub.preprocessing(self.name) if hub.is_pretrained(self.name) else hub.Preprocessing()
        if not self.options.normalize:
            own = replace(own, mean=(0.0,) * 3, std=(1.0,) * 3)
        size = self.options.image_size or own.size or self.train.shape[0]
        return replace(own, size=size, crop=self.options.crop or own.crop)

    @property
    def size(self) -> int:
        return self.preprocessing.size or 0

    @property
    def stored_side(self) -> int:
        return round(self.size / self.preprocessing.crop)

    @cached_property
    def image_views(self) -> Views:
        return Views(self.size, self.options.augment)

    @cached_property
    def untrained(self) -> Blueprint:
        """The backbone before any pre-training of ours."""
        small_stem = self.size <= 64 if self.options.stem == "auto" else self.options.stem == "small"
        shape = self.train.shape[2], self.size, self.size
        blueprint = Blueprint(self.name, shape, list(self.preprocessing.mean), list(self.preprocessing.std), small_stem)
        body = blueprint.build().body  # Also finds a wrong name before any long work.
        return replace(
            blueprint,
            weights=read_weights(self.options.weights, body) if self.options.weights else self._weights,
        )

    @cached_property
    def backbone(self) -> Blueprint:
        start, settings = self.untrained, self.options.pretrain
        if not settings.epochs:
            return start
        trained = train_contrastive(
            self.engine, self._train_images, self.image_views, start, settings, apart=self.options.parallel == "members"
        )
        return replace(start, weights={key: value.cpu() for key, value in trained.encoder.body.state_dict().items()})

    @cached_property
    def _train_images(self) -> Store:
        return self._images(self.train)

    def _images(self, inputs: Inputs) -> Store:
        return decode(inputs, self.stored_side, self.preprocessing.resample).to(self.engine.device)

    @cached_property
    def extractor(self) -> Encoder:
        with seeds.seeded("extractor"):
            return self.backbone.build().eval()

    @cached_property
    def _folded_extractor(self) -> Encoder:
        return folded(self.extractor).to(self.engine.device, torch.float32)

    def move_to(self, device: torch.device) -> None:
        """Store and embed on another device from now on."""
        self.engine = Engine(device)
        vars(self).pop("_folded_extractor", None)

    @property
    def on_features(self) -> bool:
        return self.train.are_features or self.options.frozen

    @property
    def views(self) -> Views:
        return FeatureViews(0, self.options.augment) if self.on_features else self.image_views

    def store(self, inputs: Inputs) -> Store:
        if not self.on_features:
            return self._train_images if inputs is self.train else self._images(inputs)
        if not inputs.are_features:
            folder = cache_folder("features") / self._extractor_key
            inputs = ArrayInputs(banked_features(folder, inputs, self._embed, self.engine.ranks))
        assert isinstance(inputs, ArrayInputs)
        return Store(inputs.array, inputs.fingerprint).to(self.engine.device)

    @cached_property
    def own_weights(self) -> dict[str, Tensor] | None:
        """The frozen backbone's state, unless its name is enough to get it again."""
        changed = self._weights or self.options.weights or self.options.pretrain.epochs
        published = not changed and hub.is_pretrained(self.name)
        return None if published or not self.options.frozen else self.extractor.body.state_dict()

    @cached_property
    def _extractor_key(self) -> str:
        options, folder = self.options, Path(self.name).expanduser()
        return digest(
            [self.name, options.stem, options.image_size, options.crop, options.normalize],
            None if self.own_weights is None else [self.size, state_digest(self.own_weights)],
            sorted(map(stamp, folder.iterdir())) if folder.is_dir() else None,
        )

    def _embed(self, inputs: Inputs) -> NDArray[np.float32]:
        images = Store(inputs.read(self.stored_side, self.preprocessing.resample)).to(self.engine.device)
        # In float32 whatever the run's precision, because other runs will read these features.
        [features] = Engine(self.engine.device).map(
            lambda batch: [self._folded_extractor(self.image_views.plain(batch))],
            images,
            torch.arange(len(images)),
            "this shard",
        )
        return features.cpu().numpy()

    def prepare(self) -> tuple[Store, Views, Blueprint]:
        """The training store, its views, and the network that trains on it."""
        if not self.on_features:
            blueprint = self.backbone  # First, since a wrong name should not wait for the decoding.
            return self.store(self.train), self.views, blueprint
        store = self.store(self.train)
        return store, self.views, feature_blueprint(store)


def feature_blueprint(store: Store) -> Blueprint:
    """A one-layer network on features, which it centres and scales to unit variance."""
    dim = store.content.shape[1]
    total = torch.stack([part.float().sum(0) for part in store.content.split(16_384)]).sum(0)
    return Blueprint("mlp", (dim,), (total / len(store)).tolist(), [dim**0.5])
