"""A project's pictures as its model sees them: the part of learning that no label changes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from alkit.config import seeds
from alkit.config.backbone_names import BUILT_IN, is_pretrained
from alkit.config.options import ModelOptions
from alkit.data.inputs import ArrayInputs, FileInputs, Inputs, usual_side
from alkit.data.store import Store
from alkit.errors import AlkitError, listing
from alkit.features.backbone import feature_spec
from alkit.features.pipeline import InputPipeline
from alkit.features.text_scores import TextScores
from alkit.io import console
from alkit.io.tensor_files import state_digest
from alkit.labeling import model_record
from alkit.labeling.config import parse_config
from alkit.labeling.database import Database, Image, connect, snapshot
from alkit.labeling.own_features import stored_features
from alkit.learners.refine import Refined, refine, refined
from alkit.models import hub
from alkit.training.engines.lightning import LightningEngine


def distinct(images: Sequence[Image]) -> list[Image]:
    """One file for each picture, in the order of their contents, so that renaming files keeps the caches."""
    found = {image.digest: image for image in reversed(images) if not image.problem}
    return [found[content] for content in sorted(found)]


class Space:
    """It is slow to load, so a server keeps it for as long as `matches` holds."""

    def __init__(self, database: Path, locate: Callable[[str, Path], Path]) -> None:
        self.database, self._locate = database, locate
        with snapshot(database) as db:
            self.saved, self.root, images = db.get("config"), Path(db.get("root")), distinct(db.images(by_content=True))
            self.own, pins = stored_features(db, database.parent), db.get("pinned") or {}
            self._made_of = self._what_matters(db, images)
        self.config = parse_config([], self.saved, project=database.parent)
        self.sources = model_record.sources(self.saved, database.parent)
        if self.own and (lacking := [image.path for image in images if image.digest not in self.own[0]]):
            console.warn_once(
                f"{len(lacking):,} image(s) have no features, and are left out until `alkit update --features` brings "
                f"some: {listing(lacking, 4)}"
            )
        self._images = [image for image in images if not self.own or image.digest in self.own[0]]
        self.digests = [image.digest for image in self._images]
        if not self.digests:
            raise AlkitError(f"None of the images in {self.root} can be used; `alkit status` lists why.")
        self.locate_files(self._images)
        self.engine = LightningEngine.for_model({**self.config.trainer, "devices": 1}, self.config.model)
        self.engine.write_to(database.parent)
        model = self._pinned(self.config.resolved_model(features=bool(self.own)), pins)
        inputs = ArrayInputs(self.own[1][[self.own[0][d] for d in self.digests]]) if self.own else self.files
        self.pipeline = InputPipeline(model, inputs, self.engine)
        self.learner: Any = None
        """It keeps what does not depend on the labels."""
        self._named: tuple[tuple[str, ...], Any] = (), None

    def _what_matters(self, db: Database, images: Sequence[Image]) -> tuple[Any, ...]:
        return db.get("config"), db.get("features"), db.get("root"), [image.digest for image in images]

    def matches(self, db: Database, images: Sequence[Image]) -> bool:
        same = self._made_of == self._what_matters(db, images)
        return same and self.sources == model_record.sources(self.saved, self.database.parent)

    def in_order(self, by_digest: Mapping[str, Image]) -> list[Image]:
        """Its pictures as they are now. Rounds share the unchanged ones, or each would leave all of them as garbage."""
        return [known if known == by_digest[known.digest] else by_digest[known.digest] for known in self._images]

    def locate_files(self, images: Sequence[Image]) -> None:
        """Take note of where the pictures are now. `images` follow the order of `digests`."""
        paths = [image.path for image in images]
        paths = [str(self._locate(path, self.root)) if path[0] in "./" else path for path in paths]
        if "files" in vars(self):
            self.files.paths = paths
        else:
            self.files: FileInputs = FileInputs(self.root, paths, usual_side(self.root, paths), self.digests)

    def _pinned(self, model: ModelOptions, pins: dict[str, str]) -> ModelOptions:
        """A hub's model may be updated, but this project's features stay."""
        if not is_pretrained(name := model.backbone or BUILT_IN[0]):
            return model
        if not is_pretrained(pins.get(name, BUILT_IN[0])):
            pins = {name: hub.pinned(name)}
            with connect(self.database, write=True) as db:
                db.set(pinned=pins)
        return replace(model, backbone=pins[name])

    def features_of(self, inputs: Inputs) -> Tensor:
        """[N, D]. Where the backbone trains, they come from its starting weights."""
        store = self.pipeline.store(inputs)
        if self.pipeline.on_features:
            return store.content
        with seeds.seeded(self.config.seed, "search"):
            encoder = self.pipeline.backbone.build().eval().to(self.engine.device)
        views = self.pipeline.views
        return self.engine.map(lambda batch: [encoder(views.plain(batch))], store, torch.arange(len(store)))[0]

    @cached_property
    def features(self) -> Tensor:
        return self.features_of(self.pipeline.train)

    @cached_property
    def _refined(self) -> Refined:
        if known := getattr(self.learner, "_refined", None):
            return known
        store = self.pipeline.store(self.pipeline.train) if self.pipeline.on_features else Store(self.features)
        store.fingerprint = store.fingerprint or state_digest({"": self.features})
        return refined(store, torch.tensor(feature_spec(store).mean, device=self.engine.device))

    def likeness(self, rows: Sequence[int], outside: Tensor | None = None) -> Tensor:
        """Each picture's mean cosine [N] with some of them, and with outside pictures' features [n, D]."""
        table, centre, transform = self._refined.table, self._refined.centre, self._refined.transform
        wanted = [self.features[list(rows)], *([] if outside is None else [outside])]
        examples = refine(torch.cat([part.to(table) for part in wanted]), centre, transform)
        return (table @ examples.mean(0)).cpu()

    def named(self, texts: tuple[str, ...]) -> tuple[Tensor, Tensor]:
        if self._named[0] != texts:
            self._named = texts, self.text_scores.examples(texts)
        return self._named[1]

    @cached_property
    def text_scores(self) -> TextScores:
        return self.pipeline.text_scores(self.files, self.features)
