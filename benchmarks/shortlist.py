"""Does a large project's shortlist find what the full pool does? One example of each class, then five batches of 100.

The pool hides 60 real pictures each of 30 classes of CIFAR-100. A haystack seeks ten of them, with examples of its own.
The other 70 classes fill it: first with their 42,000 real pictures, and then with made-up ones (see `made_up`).
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
from PIL import Image

from alkit import ModelOptions, Project
from alkit.data import ArrayInputs
from alkit.data.examining import FileInfo
from alkit.features import InputPipeline
from alkit.io import console
from alkit.labeling.answers.recording import Answer, record
from alkit.labeling.database import bulk
from alkit.labeling.database.pool import LARGE
from alkit.labeling.learning import choosing, sampling, shortlist
from alkit.labeling.learning.own_vectors import own_vectors
from alkit.learners import KernelRidge
from alkit.loop.controller import Controller
from alkit.loop.pool import Pool
from alkit.sources.opening import root_at
from alkit.strategies.inlier_herding import InlierHerding
from alkit.training.engines.eager import Engine

RARE, CLASSES, HIDDEN = 30, 10, 60
DEALS = 4
"""How often the rare classes are dealt out to haystacks."""
BATCHES, BUDGET = 5, 100


def made_up(real, count, draws):
    """Features with the mean and covariance of a class's real ones [n, D]: each adds two of their departures."""
    mean = real.mean(0)
    first = draws.integers(len(real), size=count)
    second = (first + draws.integers(1, len(real), size=count)) % len(real)
    return mean + (real[first] + real[second] - 2 * mean) / np.float32(2**0.5)


def draw_pool(path, size, tuning):
    """Features [N, D] in a random order, each row's class, and the rare classes."""
    with np.load(path) as file:
        real, classes = (np.concatenate([file[f"{part}_train"], file[f"{part}_test"]]) for part in "xy")
    draws = np.random.default_rng(0)
    rare, common = np.split(np.roll(draws.permutation(100), -RARE * tuning), [RARE])
    parts = {own: draws.permutation(real[classes == own])[: 1 + HIDDEN] for own in rare}
    filling = np.array_split(np.arange(size - len(rare) * (1 + HIDDEN)), len(common))
    for own, count in zip(common, map(len, filling)):
        pictures = draws.permutation(real[classes == own])[:count]
        more = made_up(pictures.astype(np.float32), count - len(pictures), draws)
        parts[own] = np.concatenate([pictures, more.astype(np.float16)])
    order, classes = draws.permutation(size), np.repeat(list(parts), list(map(len, parts.values())))
    return np.concatenate(list(parts.values()))[order], classes[order], rare


def haystacks(classes, rare):
    """Yields each row's target [N], which is CLASSES for an outlier, and the row of each class's first example."""
    for deal in range(DEALS):
        for sought in rare.reshape(-1, CLASSES):
            target_of = np.full(100, CLASSES)
            target_of[sought] = np.arange(CLASSES)
            yield target_of[classes], np.array([np.flatnonzero(classes == own)[deal] for own in sought])
        rare = np.random.default_rng(deal).permutation(rare)


class WholePool:
    """The default learner and strategy on all of some features, as a project below the large size runs them."""

    def __init__(self, features):
        options = ModelOptions(learner="kernel", semi=True, outlier_class=True)
        self.pipeline = InputPipeline(options, ArrayInputs(features.astype(np.float32)), Engine())
        self.learner = KernelRidge(options)

    def found(self, targets, examples):
        pool = Pool([str(row) for row in range(len(targets))], 0, np.arange(len(targets)))
        pool.add(examples, targets[examples], 0)
        controller = Controller(InlierHerding(), self.pipeline, pool, CLASSES, 0, False, learner=self.learner)
        for number in range(1, BATCHES + 1):
            rows = pool.unlabeled[controller.choose(controller.train(number)[0], BUDGET)]
            pool.add(rows, targets[rows.numpy()], number)
        return int((pool.targets[pool.since > 0] < CLASSES).sum()), len(targets)


class RandomSubset:
    """The baseline, in the place of `Shortlist`: as many pictures as that can have, drawn anew for each batch."""

    def __init__(self, training, budget):
        sizes, pool = shortlist.SIZES, training.store.pool
        count = sizes.neighbours + sizes.screened + 2 * sizes.promising + sizes.random + sizes.newest
        ids = np.random.default_rng(training.number).choice(np.setdiff1d(pool, training.ids), count, replace=False)
        self.training = training.among(ids, ids)

    def memory(self):
        return {}


class LargeProject:
    """A real project of some features. Its pictures are only rows of the database, in a shard that is never read."""

    def __init__(self, features, folder):
        (images := folder / "images").mkdir()
        Image.new("RGB", (8, 8)).save(images / "first.png")  # A project cannot start without a picture.
        np.savez(folder / "first.npz", paths=["first.png"], features=features.mean(0, np.float32, keepdims=True))
        self.names = [*(f"class {number}" for number in range(CLASSES)), "outlier"]
        self.project = Project.create(folder / "project", images, self.names[:-1], features=folder / "first.npz")
        (images / "pool.tar").touch()
        files = [(f"pool.tar#{row}.png", FileInfo("", f"{row:032}", "", "", str(row))) for row in range(len(features))]
        self.ids = bulk.fill(self.project.database, [bulk.Block(files, "pool.tar", root_at(images).stamp("pool.tar"))])
        vectors = own_vectors(self.project.database)
        for start in range(0, len(features), 50_000):
            vectors.append(self.ids[start:][:50_000], features[start:][:50_000])
        self.unanswered = shutil.copy(self.project.database, folder / "unanswered.db")

    def found(self, targets, examples):
        """Also returns the mean number of pictures that a batch was chosen among."""
        shutil.copy(self.unanswered, self.project.database)

        def answer(pictures):
            own = [targets[self.ids.index(i)] if i in self.ids else CLASSES for i in pictures]
            with self.project.write() as db:
                record(db, "benchmark", "", "file", [Answer(i, self.names[t]) for i, t in zip(pictures, own)])
            return sum(int(target < CLASSES) for target in own)

        answer([self.ids[row] for row in examples])
        with patch.object(choosing, "_choose", wraps=choosing._choose) as choose:
            found = sum(answer([pick.id for pick in self.project.query(BUDGET)]) for _ in range(BATCHES))
        return found, fmean(len(call.args[0].controller.pool.unlabeled) for call in choose.call_args_list)


WITHOUT = {"no-screen": {"screened": 0}, "no-neighbours": {"examples": 0}, "no-slice": {"slice_work": 0}}
METHODS = ["full", "shortlist", "random", *WITHOUT]


@contextmanager
def choosing_by(method, size):
    """No project below 100,000 pictures has a shortlist. For such a pool, its parts shrink in proportion."""
    share, sizes = min(1, size / LARGE), replace(shortlist.SIZES, **WITHOUT.get(method, {}))
    parts = {
        name: round(share * getattr(sizes, name))
        for name in ("neighbours", "screened", "promising", "random", "newest")
    }
    with (
        patch.object(shortlist, "SIZES", replace(sizes, **parts)),
        patch.object(sampling, "SAMPLE", round(share * sampling.SAMPLE)),
        patch.object(choosing, "Shortlist", RandomSubset if method == "random" else shortlist.Shortlist),
    ):
        yield


def play(path, size, methods, tuning):
    """Yields the result of each method on each haystack of one pool."""
    features, classes, rare = draw_pool(path, size, tuning)
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, ALKIT_LARGE="1000"):
        project = LargeProject(features, Path(folder)) if set(methods) != {"full"} else None
        for method in methods:
            player = WholePool(features) if method == "full" else project
            for number, haystack in enumerate(haystacks(classes, rare)):
                with choosing_by(method, size):
                    found, among = player.found(*haystack)
                yield {"size": size, "method": method, "haystack": number, "found": found, "among": among}


def share_of(finds, full):
    """The ratio of two methods' finds, with its standard error over the haystacks."""
    ratio = sum(finds) / sum(full)
    error = np.std(np.array(finds) - ratio * np.array(full), ddof=1) / np.sqrt(len(full)) / fmean(full)
    return f"{100 * ratio:.1f} ± {100 * error:.1f} %"


def report(results):
    found, among = defaultdict(list), defaultdict(list)
    for result in results:
        found[result["size"], result["method"]].append(result["found"])
        among[result["size"], result["method"]].append(result["among"])
    for (size, method), own in sorted(found.items()):
        share = f", {share_of(own, full)} of the full pool's" if (full := found.get((size, "full"))) else ""
        print(f"{size:9,} {method:14} among {np.mean(among[size, method]):9,.0f}: found {sum(own)} {own}{share}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", type=Path, help="cifar100.npz")
    parser.add_argument("--sizes", nargs="*", type=int, default=[20_000, 100_000, 1_000_000])
    parser.add_argument("--methods", nargs="+", default=METHODS[:3], choices=METHODS)
    parser.add_argument("--tuning", action="store_true", help="seek 30 other classes, on which settings may be chosen")
    parser.add_argument("--log", type=Path, help="keep the results in this file, and play only what it lacks")
    options = parser.parse_args()

    console.set_quiet(True)
    logged = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    results = list(map(json.loads, logged))
    for size in options.sizes:
        done = {result["method"] for result in results if result["size"] == size}
        if methods := [method for method in options.methods if method not in done]:
            for result in play(options.features, size, methods, options.tuning):
                results.append(result)
                print(result, file=sys.stderr)
        if options.log:
            options.log.write_text("".join(f"{json.dumps(result)}\n" for result in results))
    report(results)
