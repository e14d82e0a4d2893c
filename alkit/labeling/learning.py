"""A project's rounds, on the same controller as an experiment's."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from alkit.config.backbone_names import BUILT_IN, is_pretrained
from alkit.config.options import Pretraining
from alkit.config.registry import describe, short_name
from alkit.data.inputs import FileInputs, usual_side
from alkit.errors import AlkitError
from alkit.features.pipeline import InputPipeline
from alkit.inference.saved_model import save_model
from alkit.io import console, tensor_files
from alkit.io.files import digest, file_digest
from alkit.kernels.coverage import herding
from alkit.labeling import model_record
from alkit.labeling.config import parse_config
from alkit.labeling.database import OUTLIER, SKIP, Batch, Pick, connect
from alkit.loop.controller import Controller
from alkit.loop.pool import Pool
from alkit.models import hub
from alkit.round import Round
from alkit.runs.identity import flat_options
from alkit.training.engines.lightning import LightningEngine

_FOLDS = 5
_COVER_SAMPLE = 8192


class Learning:
    """Works on the project as it stood when this was made. Answers that arrive meanwhile count next time."""

    def __init__(self, database: Path, locate: Callable[[str, Path], Path]) -> None:
        self.database = database
        with connect(database) as db:
            everything, saved, root = db.images(), db.get("config"), Path(db.get("root"))
            self.classes: list[str] = db.get("classes")
            self.previous, self.previous_picks = db.last_batch(), db.picks()
            self.keys, self.action, pin = db.keys(), db.last_action(), db.get("pinned") or {}
            self.inputs, labels = db.model_inputs(everything), db.fingerprint(everything)
        # One image for each content, in the order of the contents, so that renaming files keeps the caches.
        distinct = {image.digest: image for image in reversed(everything) if not image.problem}
        self.images = [distinct[content] for content in sorted(distinct)]
        if not self.images:
            raise AlkitError(f"None of the images in {root} can be read; `alkit status` lists why.")
        self.names = [*self.classes, OUTLIER]
        self.config, self.context = parse_config([], saved, project=database.parent), digest(self.classes, saved)
        self.sources = model_record.sources(saved, database.parent)
        self.fingerprint = digest(labels, self.sources)
        self.index = self.previous.number + 1 if self.previous else 1

        paths = [str(locate(image.path, root)) if image.path[0] in "./" else image.path for image in self.images]
        inputs = FileInputs(root, paths, usual_side(root, paths), [image.digest for image in self.images])
        model = self.config.resolved_model()
        if is_pretrained(name := model.backbone or "") and not is_pretrained(pin.get(name, BUILT_IN[0])):
            pin = {name: hub.pinned(name)}  # A hub's model may be updated, but this project's features stay.
            with connect(database, write=True) as db:
                db.set(pinned=pin)
        model = replace(model, backbone=pin[name] if is_pretrained(name) else name)
        engine = self.engine = LightningEngine.for_model({**self.config.trainer, "devices": 1}, model)
        engine.write_to(database.parent)
        self.pool = self._pool(np.flatnonzero([image.label not in ("", SKIP) for image in self.images]))
        self.controller = Controller(
            self.config.strategy,
            InputPipeline(model, inputs, engine),
            self.pool,
            len(self.classes),
            self.config.seed,
            self.config.filter,
        )

    def _pool(self, labeled: Any, queryable: Any = None) -> Pool:
        if queryable is None:
            queryable = np.flatnonzero([not image.label for image in self.images])
        pool = Pool([self.keys[image.id] for image in self.images], self.config.seed, queryable)
        pool.add(labeled, [self.names.index(self.images[row].label) for row in labeled], 0)
        return pool

    @property
    def _classes_seen(self) -> int:
        return len({image.label for image in self.images} & set(self.classes))

    def train(self) -> Round:
        if not self._classes_seen:
            raise AlkitError("No image has been given a class yet, so there is nothing to train on.")
        console.say(f"Training on {len(self.pool.labeled):,} labels.")
        with self.engine.logging(flat_options(describe(self.config))):
            round, predictor = self.controller.train(self.index)
        model_record.make_room(path := self.database.with_name("model.pt"))
        save_model(path, self.controller, predictor, self.classes)
        with connect(self.database, write=True) as db:
            db.set(
                trained_on=self.fingerprint, model={**self.inputs, "made_from": self.sources, "file": file_digest(path)}
            )
        return round

    def next_batch(self, budget: int) -> list[Pick]:
        rows, strategy, seen = self.pool.unlabeled, self.config.strategy, self._classes_seen
        budget = min(budget, len(rows))
        if not budget:
            return []
        self._show_answers()
        round = self.train() if seen else self.controller.open(self.index)
        # No model can look for a class that has no example, so each such class's share goes to exploring.
        exploring = math.ceil(budget * (len(self.classes) - seen) / len(self.classes))
        chosen = self.controller.choose(round, budget - exploring)
        if seen:
            self.engine.warn_of_idle_options()
        chosen = torch.cat([chosen, self._cover(round, chosen, exploring)])
        images = [self.images[row] for row in rows[chosen].tolist()]
        picks = [Pick(image.id, image.path, "", None) for image in images]
        if seen:
            confidences, classes = round.pool.narrow(chosen).probs.mean(0).max(1)
            picks = [
                pick._replace(suggestion=self.names[label], confidence=float(f"{confidence:.4f}"))
                for pick, label, confidence in zip(picks, classes.tolist(), confidences.tolist())
            ]
        state = strategy.state_dict()
        with connect(self.database, write=True) as db:
            saved = tensor_files.dumps(state, short_name(strategy)) if state else None
            db.add_batch(Batch(self.index, self.context, saved, self.action), picks)
        return picks

    def _show_answers(self) -> None:
        """Give the strategy its state and the last batch's answers, unless the classes or options have changed."""
        if not self.previous or self.previous.context != self.context:
            return
        if self.previous.state:
            self.config.strategy.load_state_dict(tensor_files.loads(self.previous.state))
        if answered := [pick for pick in self.previous_picks if pick.label in self.names]:
            keys = Pool([self.keys[pick.id] for pick in answered], self.config.seed, np.arange(0)).keys
            self.controller.reveal(
                self.previous.number, keys, torch.tensor([self.names.index(p.label) for p in answered])
            )

    def _cover(self, round: Round, taken: Tensor, count: int) -> Tensor:
        """Unweighted herding on a sample of the pool, away from what is labeled or taken."""
        if not count:
            return taken[:0]
        sample = torch.arange(len(round.pool))  # The pool's order is random.
        sample = sample[~torch.isin(sample, taken)].roll(-self.index * _COVER_SAMPLE)[: max(_COVER_SAMPLE, 2 * count)]
        views = [round.pool.narrow(sample), round.pool.narrow(taken), round.labeled]
        if round.context.on_features:
            points = [round.embed(view, Pretraining())[:, 0] for view in views]
        else:
            encoder = round.network(1).encoder.to(round.context.engine.device)
            points = [round.run(encoder, view)[0] for view in views if len(view)]
        return sample[herding(points[0], torch.cat([points[0][:0], *points[1:]]), count, round.generator).cpu()]

    def assess(self) -> dict[str, Any]:
        """Cross-validate the labels, for an accuracy estimate and for those that the others contradict."""
        labeled, classes = self.pool.labeled, len(self.classes)
        targets = self.pool.targets[labeled]
        inlier = targets < classes
        if inlier.sum() < 2 * _FOLDS:
            return {}
        fold = targets.argsort(stable=True).argsort() % _FOLDS
        probs = torch.zeros(len(labeled), classes + 1)
        self.controller.learner.options = replace(self.controller.options, members=1, semi=False)
        for number in range(_FOLDS):
            # The held-out images stand in for the pool, which lists them in the same order.
            self.controller.pool = self._pool(labeled[fold != number].numpy(), labeled[fold == number].numpy())
            held_out = self.controller.train(self.index)[0].pool.probs[0].cpu()
            probs[fold == number, : held_out.shape[1]] = held_out
        right = probs[inlier, :classes].argmax(1) == targets[inlier]
        confidence, predicted = probs.max(1)
        own = probs.gather(1, targets[:, None])[:, 0]
        judged = (targets.bincount()[targets] >= 3) & (inlier | bool(self.controller.options.outlier_class))
        doubtful = (judged & (confidence > 0.7) & (own < 0.1)).nonzero()[:, 0]
        result = {
            "accuracy": {
                "estimate": float(right.double().mean()),
                "labels": len(right),
                "method": f"{_FOLDS}-fold cross-validation on the labeled inliers, without the semi-supervised phase",
                "bias": "usually too low, because active learning picks hard images; it ignores outliers",
            },
            "suspects": [
                {
                    "path": self.images[int(labeled[place])].path,
                    "label": self.names[int(targets[place])],
                    "suggestion": self.names[int(predicted[place])],
                    "confidence": round(float(confidence[place]), 3),
                }
                for place in doubtful[own[doubtful].argsort()][:100]
            ],
        }
        with connect(self.database, write=True) as db:
            db.set(assessment={"of": self.fingerprint, "result": result})
        return result
