"""A large project's features as its model sees them: those of a fixed random sample, and of a few other pictures."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F

from alkit.config import seeds
from alkit.config.editions import EDITION
from alkit.data.augmenter import Augmenter
from alkit.data.inputs import ArrayInputs
from alkit.data.store import Store
from alkit.errors import AlkitError, listing
from alkit.features.backbone import feature_spec
from alkit.features.pipeline import InputPipeline
from alkit.features.text_scores import TextScores
from alkit.io import tensor_files
from alkit.io.files import cache_folder, digest
from alkit.kernels.neighbours import most_similar
from alkit.labeling.database import Database, Image, connect
from alkit.labeling.learning import burst_rows, sampling
from alkit.labeling.learning.embedding import embedded_vectors, large_side
from alkit.labeling.learning.feature_store import FeatureStore
from alkit.labeling.learning.own_vectors import own_vectors
from alkit.labeling.learning.sampling import Ids
from alkit.labeling.media.as_scanned import scanned_digests
from alkit.labeling.vectors.store import Vectors
from alkit.learners import Learner, learner_class
from alkit.learners.haystack import SETTINGS, Background
from alkit.learners.kernel import KernelRidge
from alkit.learners.refine import NEIGHBOURS, Refined, refined
from alkit.learners.tags import TagLearner
from alkit.models.network import EncoderSpec
from alkit.training.engines.eager import Engine


class _GivenFeatures(InputPipeline):
    """A pipeline whose training store has been read already."""

    given: Store

    def prepare(self) -> tuple[Store, Augmenter, EncoderSpec]:
        return self.given, self.views, feature_spec(self.given)


class SampleStore(FeatureStore):
    """The first `sampled` rows are the sample, from which alone all is estimated that concerns the pool.

    Only the refinement's transform needs a wider sample, which has no rows. `with_pictures` adds rows. `files` and
    `text_scores` stay those of the sample.
    """

    vectors: Vectors
    pipeline: _GivenFeatures

    def __init__(self, database: Path) -> None:
        options = self._read_options(database)
        with connect(database) as db:
            self._made_of = self._what_matters(db, ())
        self.vectors = own_vectors(database) or embedded_vectors(database, options=(self.config, options))
        self.pool = self.vectors.ids()
        """The ids of all pictures that have features, ascending."""
        lacking = self.vectors.lacking() if self.own else self.pool[:0]
        self._wide = sampling.fixed_sample(self.pool, seeds.derive(self.config.seed, "sample"), sampling.WIDER)
        with connect(database) as db:
            sample = db.pictures_of(self._wide[: sampling.SAMPLE])
            if len(lacking):
                some = listing([picture.path for picture in db.pictures_of(lacking[:4])])
                more = f", and {len(lacking) - 4:,} more" if len(lacking) > 4 else ""
                self._warn_of_lacking(len(lacking), some + more)
        if not sample and len(lacking):
            raise AlkitError(f"No image has features. Give them: alkit update {database.parent} --features FILE")
        if not sample:
            raise self._nothing_usable()
        self.sampled, side = len(sample), 0 if self.own else large_side(database, options)
        self.files = self.source.inputs([i.path for i in sample], side, [i.digest for i in sample])
        self.files.scanned = scanned_digests(database, self.files.paths)
        if self.config.trainer or not learner_class(options.learner or "").needs_features:
            self.engine = self._lightning_engine()
        else:  # Importing Lightning would take longer than all the rest of a query.
            self.engine = Engine(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        features = ArrayInputs(self.vectors.rows([picture.id for picture in sample]))
        self.pipeline = _GivenFeatures(options, features if self.own else self.files, self.engine)
        self._take(sample, Store(features.array, features.fingerprint))
        self._sample = self.pipeline.given

    def _what_matters(self, db: Database, pictures: Sequence[Image]) -> tuple[Any, ...]:
        return db.settings.files_version, db.burst_totals(), self._options_now(db)

    def matches(self, db: Database, pictures: Sequence[Image]) -> bool:
        with db.unlocked():
            same_features = len(self.vectors.ids()) == len(self.pool)
        return same_features and super().matches(db, pictures)

    def _take(self, pictures: list[Image], store: Store) -> None:
        """Make these the rows."""
        ids = [picture.id for picture in pictures]
        with connect(self.database) as db:
            bursts = db.bursts(ids)
        self.pictures, self.digests = pictures, [picture.digest for picture in pictures]
        self.leaders = burst_rows.leaders(ids, bursts)
        store.sampled, store.stands_for = self.sampled, len(self.pool) / self.sampled
        store.leaders = torch.from_numpy(self.leaders) if bursts else None
        self.pipeline.given = store.to(self.engine.device)
        self.features = store.content

    def with_pictures(self, ids: Sequence[int] | Ids, kept: int | None = None) -> Self:
        """A copy with the first `kept` rows, by default the sample's, and then those of the usable ones of `ids`."""
        rows, copied = self.pictures[: kept or self.sampled], copy(self)
        ids = np.setdiff1d(np.asarray(ids, np.int64), [picture.id for picture in rows])
        with connect(self.database) as db:
            added = db.pictures_of(ids[self.vectors.has(ids)])
        new, old = torch.from_numpy(self.vectors.rows([picture.id for picture in added])), self.features[: len(rows)]
        fingerprint = digest(self._sample.fingerprint, [picture.digest for picture in rows + added])
        copied.pipeline = copy(self.pipeline)
        copied._take(rows + added, Store(torch.cat([old, new.to(old)]), fingerprint))
        vars(copied).pop("learner", None)
        return copied

    @cached_property
    def text_scores(self) -> TextScores:
        return self.pipeline.text_scores(self.files, self._sample.content)

    @cached_property
    def learner(self) -> Learner:
        """It is given what it would otherwise estimate from all rows, which are no random sample."""
        learner = learner_class(self.pipeline.options.learner or "")(self.pipeline.options)
        if isinstance(learner, KernelRidge):
            learner.refined, learner.background = self._refined_rows(), self._estimates[1]
        elif isinstance(learner, TagLearner):
            learner.refined = self.refined
        return learner

    @cached_property
    def refined(self) -> Refined:
        """The sample's refinement. Its table has only the sample's rows."""
        return self._estimates[0]

    @cached_property
    def _estimates(self) -> tuple[Refined, Background]:
        """They take seconds, and no label changes them."""
        sample, device, stored = self._sample, self.engine.device, self.vectors.stored()
        with connect(self.database) as db:
            bursts = db.bursts(self._wide.tolist())
        # Rows are only appended, so their places tell their content.
        places, leaders = stored.of_ids(self._wide), burst_rows.leaders(self._wide.tolist(), bursts)
        content = digest(sample.fingerprint, self.vectors.name, places.tolist())
        name = digest(content, leaders.tolist(), SETTINGS, EDITION)
        if (saved := tensor_files.load_if_whole(path := cache_folder("samples") / f"{name}.pt")) is None:
            wide, centre = Store(stored.read(places), content), torch.tensor(feature_spec(sample).mean, device=device)
            wide.leaders = torch.from_numpy(leaders) if bursts else None
            refinement = refined(sample, centre, refined(wide, centre).transform)
            tensor_files.save(path, saved := [vars(refinement), vars(Background.of(sample, refinement))])
        first, second = ({key: value.to(device) for key, value in part.items()} for part in saved)
        return Refined(**first), Background(**second)

    def _refined_rows(self) -> Refined:
        """The sample's refinement with all rows. Each added one is averaged with its neighbours in other bursts."""
        centre, transform, table = self.refined.centre, self.refined.transform, self.refined.table
        points, leaders = F.normalize(self.features.to(table) - centre), torch.from_numpy(self.leaders)
        added, distinct = points[self.sampled :], points[leaders.unique()]
        if len(added) and (count := min(NEIGHBOURS, len(distinct) // 100)):
            neighbours = most_similar(points[leaders[self.sampled :]], distinct, 1 + count)[:, 1:]  # After itself.
            added = added + F.embedding_bag(neighbours, distinct, mode="mean")
        return Refined(centre, transform, torch.cat([table, F.normalize(added @ transform)]))
