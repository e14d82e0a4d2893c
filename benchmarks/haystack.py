"""The haystack: 200 inliers among 20,000 CIFAR-100 features, one example of each class, and ten batches of 30."""

import argparse
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from haystacks import haystack, reference_files
from PIL import Image

from alkit import Experiment, ModelOptions, OpenSetDataModule, Source, Subset, load_model
from alkit.data import ArrayInputs
from alkit.data.split import Split
from alkit.features import InputPipeline
from alkit.io import console
from alkit.runs import RunFolder
from alkit.training.engines.eager import Engine

load = cache(lambda path: dict(np.load(path)))


@cache
def pictured(root):
    """The file holds no pictures, so 1,000 of the training set carry the names' scores to its features."""
    images = ArrayInputs(np.stack([Image.open(file).convert("RGB") for file in reference_files(Path(root))]))
    options = ModelOptions(backbone="facebook/dinov2-small", frozen=True, image_size=98, crop=1.0)
    return images, InputPipeline(options, images, Engine()).store(images).content.numpy()


@dataclass(kw_only=True, eq=False)
class Haystack(OpenSetDataModule):
    path: str
    draw: int
    pictures: str | None = None

    def load(self):
        data = load(self.path)
        classes, first, pool = haystack(data, self.draw)
        self.inliers, rows = classes.tolist(), np.concatenate([first, pool])
        train, test = Subset(data["x_train"][rows], data["y_train"][rows]), Subset(data["x_test"], data["y_test"])
        return Source(data["classes"].tolist(), train, test, pictured=self.pictures and pictured(self.pictures))

    def _split(self, train, targets, classes, seed):
        return Split(np.arange(5), np.arange(5, len(targets)))


def play(path, seed, strategy, model, pictures=None):
    """Finds, mean average precision, starved classes, and the unlabeled images' inlier probabilities and truth."""
    data = Haystack(path=path, draw=seed, pictures=pictures)
    with tempfile.TemporaryDirectory() as out:
        last = Experiment(strategy, data, model, rounds=10, budget=30, seed=seed, out=out).run().metrics[-1]
        answers = [answer for record in RunFolder(out).records() for answer in record.answers or []]
        train, trained = data.benchmark(seed).train, load_model(out)
        left = train.take(np.setdiff1d(np.arange(5, len(train.ids)), [int(image) for image, _ in answers]))
        inlier = trained.predict(left.inputs)[:, :5].sum(1)
    finds = [sum(label == name for _, label in answers) for name in trained.classes]
    scores = sum(finds), 100 * last["mean_average_precision"], sum(count < 3 for count in finds)
    return scores, torch.stack([inlier, torch.from_numpy(left.labels < 5)], 1)


def variants(names, others):
    kernel = {"learner": "kernel", "outlier_class": True, "semi": True}
    return {
        "inlier_herding": ("inlier_herding", ModelOptions()),
        "names": ("inlier_herding", ModelOptions(names=True)),
        "shuffled": ("inlier_herding", ModelOptions(names=True, class_texts=names[1:] + names[:1])),
        "unrelated": ("inlier_herding", ModelOptions(names=True, class_texts=others)),
        "first-edition": ("inlier_herding", ModelOptions(edition=1)),
        **{f"{name}-kernel": (name, ModelOptions(**kernel)) for name in ("random", "margin")},
        "inlier_herding-heads": ("inlier_herding", ModelOptions(learner="heads")),
        **{name: (name, ModelOptions()) for name in ("random", "vr_filter", "e2oal", "uherding")},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the file that features.py writes")
    parser.add_argument("variants", nargs="+", choices=list(variants([], [])))
    parser.add_argument("--pictures", help="for names: CIFAR-100's class folders, under train/")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    console.set_quiet = lambda quiet: None
    console._console.quiet = True
    for variant in options.variants:
        results = []
        for seed in options.seeds:
            every, classes = load(options.file)["classes"], haystack(load(options.file), seed)[0]
            others = np.random.default_rng(seed).choice(np.delete(every, classes), 5, replace=False)
            strategy, model = variants(every[classes].tolist(), others.tolist())[variant]
            results.append(play(options.file, seed, strategy, model, options.pictures if model.names else None))
        found, precision, starved = np.array([scores for scores, _ in results]).T
        print(f"{variant}: {found.mean():.1f} found, mAP {precision.mean():.1f}, {starved.sum():.0f} starved")
        rated, truth = torch.cat([rows for _, rows in results]).T
        for low, high in [(0, 0.01), (0.01, 0.1), (0.1, 0.3), (0.3, 0.5), (0.5, 1.01)]:
            if (some := (low <= rated) & (rated < high)).any():
                print(
                    f"  {some.sum():6} images rated {rated[some].mean():.3f} as inliers: {truth[some].mean():.3f} are",
                    flush=True,
                )
