"""A project's rounds, on the same controller as an experiment's."""

import math
from collections import Counter
from collections.abc import Callable, Container
from copy import copy, deepcopy
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from alkit.config.backbone_names import BUILT_IN, is_pretrained
from alkit.config.options import Pretraining
from alkit.config.registry import describe, short_name
from alkit.errors import AlkitError
from alkit.features.text_scores import prompt
from alkit.inference.saved_model import save_model
from alkit.io import console, tensor_files
from alkit.io.files import digest, file_digest
from alkit.kernels.coverage import herding
from alkit.labeling import model_record, stopping
from alkit.labeling.audit import start_audit
from alkit.labeling.database import OUTLIER, SKIP, Batch, Pick, connect, snapshot
from alkit.labeling.space import Space, distinct
from alkit.loop.controller import Controller
from alkit.loop.pool import Pool
from alkit.models.predictor import Predictor
from alkit.round import Round
from alkit.runs.identity import flat_options

_FOLDS = 5
_COVER_SAMPLE = 8192
_ENOUGH = 5
"""Examples of each class, with which a project does not begin to use their names."""


class Learning:
    """Works on the project as it stood when this was made. Answers that arrive meanwhile count next time.

    Args:
        database: The project's.
        locate: From an image's path and the image folder to its file.
        space: Of an earlier one. It is used again if the pictures and options are the same.
        reserved: Pictures not to pick, because someone is answering them.
    """

    def __init__(
        self,
        database: Path,
        locate: Callable[[str, Path], Path],
        space: Space | None = None,
        reserved: Container[int] = (),
    ) -> None:
        self.database = database
        with snapshot(database) as db:
            everything = db.images(by_content=True)
            self.classes: list[str] = db.get("classes")
            self.previous, self.previous_picks = db.last_batch(), db.picks()
            self.keys, self.action, self.batches = db.keys(), db.last_action(), db.batch_of_picks()
            self.inputs, self.descriptions = db.model_inputs(everything), db.get("descriptions") or {}
            audit, audited, self._names_used = db.last_audit(), db.audited(), db.get("names_used")
            pictures = distinct(everything)
            space = space if space and space.matches(db, pictures) else None
        self.space = space = space or Space(database, locate)
        by_digest = {image.digest: image for image in pictures}
        if not by_digest.keys() >= set(space.digests):
            raise AlkitError("The images changed while they were being read. Try again.")
        self.images = space.in_order(by_digest)
        space.locate_files(self.images)
        self._audit_stands = bool(audit and audit["inputs"] == self.inputs)
        if self._audit_stands:  # An audit's answers never train the model that it judges.
            self.images = [image._replace(label="") if image.id in audited else image for image in self.images]
        self.names, self.ids = [*self.classes, OUTLIER], np.array([image.id for image in self.images])
        self.config, self.engine, self.sources = space.config, space.engine, space.sources
        self.context, self.fingerprint = digest(self.classes, space.saved), digest(digest(self.inputs), self.sources)
        self.index = self.previous.number + 1 if self.previous else 1
        labeled = np.flatnonzero([image.label not in ("", SKIP) for image in self.images])
        free = [not (image.label or image.id in audited or image.id in reserved) for image in self.images]
        self.pool = self._pool(labeled, np.flatnonzero(free))
        self.strategy = deepcopy(self.config.strategy)
        self.controller = Controller(
            self.strategy, space.pipeline, self.pool, len(self.classes), self.config.seed, self.config.filter
        )
        self.controller.learner = space.learner = space.learner or self.controller.learner
        self.controller.context.named = cache(self._named)
        self.predictor: Predictor | None = None
        self.round: Round | None = None

    def _pool(self, labeled: Any, queryable: Any) -> Pool:
        pool = Pool([self.keys[image.id] for image in self.images], self.config.seed, queryable)
        images, number = [self.images[row] for row in labeled], {name: n for n, name in enumerate(self.names)}
        pool.add(labeled, [number[image.label] for image in images], [self.batches.get(i.id, 0) for i in images])
        return pool

    def texts(self) -> list[str]:
        """What the text model is told of each class."""
        given = dict(zip(self.classes, self.controller.options.class_texts or []))
        return [self.descriptions.get(name) or prompt(given.get(name, name)) for name in self.classes]

    def _named(self) -> tuple[Tensor, Tensor] | None:
        options, counts = self.controller.options, Counter(image.label for image in self.images)
        # Embedding takes minutes, which is not worth it once every class has examples.
        helpful = self._names_used or min(counts[name] for name in self.classes) < _ENOUGH
        by_default = helpful and (bool(self.descriptions) or is_pretrained(options.backbone or BUILT_IN[0]))
        if not (self.controller.learner.reads_names and (by_default if options.names is None else options.names)):
            return None
        try:
            named = self.space.named(tuple(self.texts()))
        except AlkitError as error:
            console.warn_once(f"Going on without the classes' names. {str(error).splitlines()[0]}")
            return None
        if not self._names_used:
            with connect(self.database, write=True) as db:
                db.set(names_used=True)
        return named

    @property
    def _classes_seen(self) -> int:
        return len({image.label for image in self.images} & set(self.classes))

    def fit(self) -> tuple[Round, Predictor | None]:
        """The round as a model sees it, if labels or names allow one. Nothing is stored."""
        if not (self._classes_seen or (self.controller.options.outlier_class and self.controller.context.named())):
            return self.controller.open(self.index), None
        with self.engine.logging(flat_options(describe(self.config))):
            return self.controller.train(self.index)

    def train(self) -> Round:
        """Fit, and store the model."""
        if not self._classes_seen:
            raise AlkitError("No image has been given a class yet, so there is nothing to train on.")
        console.say(f"Training on {len(self.pool.labeled):,} labels.")
        round, self.predictor = self.fit()
        self.round = round
        assert self.predictor is not None
        likeliest = self.probabilities(round, self._stop_set()).argmax(1)
        path = self.database.with_name("model.pt")
        with connect(self.database) as db:
            # The same labels with another pool give a slightly different model, for which the audit would not speak.
            keep = self._audit_stands and model_record.is_current(db, path)
        if not keep:
            model_record.make_room(path)
            save_model(path, self.controller, self.predictor, self.classes)
        with connect(self.database, write=True) as db:
            record = {**self.inputs, "made_from": self.sources, "file": file_digest(path)}
            db.set(trained_on=self.fingerprint, model=record)
            stopping.note_training(db, self.context, self.inputs, dict(zip(self._stop_ids(), likeliest.tolist())))
        return round

    def _stop_set(self) -> Tensor:
        """A sample of the unlabeled pictures that stays the same from one training to the next."""
        first = self.pool.keys.argsort()[: stopping.STOP_SET]
        return first[self.pool.since[first] < 0]

    def _stop_ids(self) -> list[int]:
        return [self.images[row].id for row in self._stop_set().tolist()]

    def probabilities(self, round: Round, rows: Tensor, as_new: bool = False) -> Tensor:
        """The last model's [n, K + 1] for rows of the store. `as_new`: as `predict` does, without neighbours."""
        assert self.predictor is not None
        if not len(rows):
            return torch.empty(0, len(self.names))
        read = Predictor.read if as_new else type(self.predictor).read
        probs = read(self.predictor, "logits", rows, round.context.run)["logits"].softmax(-1).mean(0).cpu()
        return F.pad(probs, (0, len(self.names) - probs.shape[1]))

    def start_audit(self, budget: int) -> None:
        """Train on all labels, those of an earlier audit too, and draw an audit of that model."""
        with connect(self.database) as db:
            self.inputs, self._audit_stands = db.model_inputs(db.images(), hide_audit=False), False
            labels = dict(db.connection.execute("SELECT id, label FROM pictures WHERE label != ''"))
        self.images = [image._replace(label=labels.get(image.id, "")) for image in self.images]
        labeled, free = ([image.label not in ("", SKIP) for image in self.images], [not i.label for i in self.images])
        self.pool = self.controller.pool = self._pool(np.flatnonzero(labeled), np.flatnonzero(free))
        round, rows = self.train(), np.flatnonzero(free)
        probs = self.probabilities(round, torch.from_numpy(rows), as_new=True)
        start_audit(self.database, [self.images[row] for row in rows], probs.double().numpy(), budget)

    def next_batch(self, budget: int) -> list[Pick]:
        picks = self.propose(budget)
        if picks:
            self.commit(picks)
        return picks

    def propose(self, budget: int) -> list[Pick]:
        """Train and choose. The batch is not the project's until `commit`."""
        rows, seen = self.pool.unlabeled, self._classes_seen
        if not (budget := min(budget, len(rows))):
            return []
        self._show_answers()
        if seen:
            round = self.train()
        else:
            round, self.predictor = self.fit()
        # Only a name can look for a class that has no example. Without one, each such class's share goes to
        # exploring; and half of it does once the name has had a batch and found nothing.
        unseen = (len(self.classes) - seen) / len(self.classes)
        by_name = (
            unseen and self.predictor and self.controller.options.outlier_class and self.controller.context.named()
        )
        exploring = math.ceil(budget * unseen * (0.5 * bool(self.previous) if by_name else 1))
        chosen = self.controller.choose(round, budget - exploring)
        if seen:
            self.engine.warn_of_idle_options()
        chosen = torch.cat([chosen, self._cover(round, chosen, exploring)])
        self.round = round
        picks = [Pick(self.images[row].id, self.images[row].path, "", None) for row in rows[chosen].tolist()]
        if self.predictor is None:
            return picks
        probs = round.pool.narrow(chosen).probs.mean(0)
        # Before any example, the name that brought a picture here says more than "probably an outlier" does.
        confidences, classes = (probs if seen else probs[:, : len(self.classes)]).max(1)
        return [
            pick._replace(suggestion=self.names[label], confidence=float(f"{confidence:.4f}"))
            for pick, label, confidence in zip(picks, classes.tolist(), confidences.tolist())
        ]

    def commit(self, picks: list[Pick]) -> None:
        state = self.strategy.state_dict()
        saved = tensor_files.dumps(state, short_name(self.strategy)) if state else None
        with connect(self.database, write=True) as db:
            last = db.last_batch()
            if (last.number + 1 if last else 1) != self.index:
                raise AlkitError("Another batch has been started meanwhile.")
            if db.get("classes") != self.classes:  # Edited while the model trained.
                picks = [pick._replace(suggestion="", confidence=None) for pick in picks]
            db.add_batch(Batch(self.index, self.context, saved, self.action), picks)

    def _show_answers(self) -> None:
        """Give the strategy its state and the last batch's answers, unless the classes or options have changed."""
        if not self.previous or self.previous.context != self.context:
            return
        if self.previous.state:
            self.strategy.load_state_dict(tensor_files.loads(self.previous.state))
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
        self.controller.learner = copy(self.controller.learner)
        self.controller.learner.options = replace(self.controller.options, members=1, semi=False, edition=1)
        self.controller.options = self.controller.learner.options  # The folds' "pool" is no haystack.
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
                    "id": self.images[int(labeled[place])].id,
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
