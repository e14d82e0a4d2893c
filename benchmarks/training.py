"""A whole ResNet18 round of vr_filter, phase by phase, against the published pipeline in plain PyTorch.

The images are scikit-learn's digits, enlarged: arrays at 32 px, and JPEG files of ImageNet's usual size at 224 px.
"""

import argparse
import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from measure import alone
from PIL import Image

CLASSES = 5


@dataclass
class Work:
    labeled: int
    pool: int
    test: int
    members: int
    epochs: int
    batch: int


def make_data(size, work, folder):
    from sklearn.datasets import load_digits

    digits, rng = load_digits(), np.random.default_rng(0)
    order = rng.permutation(len(digits.target))
    tested = order[digits.target[order] < CLASSES][: work.test]
    others = rng.permutation(np.setdiff1d(order, tested))
    rows = np.concatenate([np.resize(others, work.labeled + work.pool), tested])
    items = []
    for number, row in enumerate(rows):
        grey = Image.fromarray((digits.images[row] * 14).astype(np.uint8))
        pixels = np.array(grey.resize((32, 32) if size == 32 else (500, 375), Image.Resampling.BICUBIC).convert("RGB"))
        pixels = (pixels + rng.integers(0, 16, pixels.shape)).clip(0, 255).astype(np.uint8)
        items.append(pixels if size == 32 else str(Path(folder, f"{number}.jpg")))
        if size != 32:
            Image.fromarray(pixels).save(items[-1], quality=90)
    return items, digits.target[rows].clip(max=CLASSES)


def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def plain(size, work, items, targets):
    from plain_round import plain_round

    known, train = work.labeled, work.labeled + work.pool
    return plain_round(
        items[:known],
        targets[:known],
        items[known:train],
        items[train:],
        targets[train:],
        CLASSES,
        size,
        work,
        device(),
    )


def tuned(size, work, items, targets, folder, compile):
    """Returns each round's seconds per phase, member 0's accuracy, and the seconds inside the network's steps."""
    from lightning import Callback

    from alkit import ModelOptions, Schedule, Subset
    from alkit.config.options import Augmentation
    from alkit.data.datamodule import Benchmark
    from alkit.data.inputs import FileInputs
    from alkit.features.pipeline import InputPipeline
    from alkit.inference.saved_model import save_model
    from alkit.loop.controller import Controller
    from alkit.loop.oracle import BenchmarkOracle
    from alkit.loop.pool import Pool
    from alkit.loop.resolution import resolve
    from alkit.models.network import Network
    from alkit.strategies.vr import VRFilter
    from alkit.training.engines.lightning import LightningEngine

    inside = [0.0]

    def start(*_):
        inside[0] -= time.perf_counter()

    def stop(*_):
        inside[0] += time.perf_counter()

    class Stopwatch(Callback):
        on_before_backward = on_before_optimizer_step = start
        on_after_backward = on_train_batch_end = stop

    def timed_forward(*arguments, forward=Network.forward):
        start()
        outputs = forward(*arguments)
        stop()
        return outputs

    gpu, large, train = device().type == "cuda", size > 64, work.labeled + work.pool
    if not gpu:  # On a GPU, calls return before their work is done.
        Network.forward = timed_forward
    options = ModelOptions(
        members=work.members,
        backbone="resnet18",
        image_size=size,
        crop=0.875 if large else 1.0,
        augment=Augmentation(min_area=0.08 if large else 1.0),
        train=Schedule(epochs=work.epochs, lr=5e-4),
        semi_train=Schedule(epochs=1, batch_size=work.batch, lr=5e-4),
    )
    options = resolve(options, VRFilter(), filter=False, features=False, flippable=True)
    engine = LightningEngine(
        {"devices": 1} | ({} if gpu else {"callbacks": Stopwatch()}), compile or "auto", mixed_precision=True
    )
    everything = Subset(FileInputs(Path(folder), items, size) if large else np.stack(items), targets)
    data = Benchmark(
        [str(digit) for digit in range(CLASSES)],
        everything.take(np.arange(train)),
        None,
        {"accuracy": everything.take(np.arange(train, len(items)))},
    )
    pool = Pool(data.train.ids, 0, np.arange(train))
    pool.add(np.arange(work.labeled), targets[: work.labeled], 0)

    began = time.perf_counter()
    pipeline = InputPipeline(options, data.train.inputs, engine)
    controller, oracle = Controller(VRFilter(), pipeline, pool, CLASSES, 0, False), BenchmarkOracle(data, pipeline)
    rounds = []
    for index in (1, 2) if gpu else (1,):
        round, predictor = controller.train(index, Path(folder, "scratch", str(index)))
        with round.context.timed("evaluate"):
            accuracy = oracle.evaluate(predictor)["accuracy"]
        controller.choose(round, 16)
        save_model(Path(folder, "model.pt"), controller, predictor, data.classes)
        seconds = round.context.seconds
        rounds.append(seconds | {"decode, save": time.perf_counter() - began - sum(seconds.values())})
        began = time.perf_counter()
    return rounds, accuracy, inside[0]


def compare(size, work, compile):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ALKIT_CACHE"] = folder
        items, targets = make_data(size, work, folder)
        (ours, *later), our_accuracy, inside = alone(tuned, size, work, items, targets, folder, compile)
        theirs, their_accuracy = alone(plain, size, work, items, targets)
    images = {
        "supervised": work.epochs * work.labeled,
        "pseudo_labels": work.pool,
        "semi": 2 * work.pool,
        "evaluate": work.test,
        "select": work.pool,
    }
    hardware = torch.cuda.get_device_name() if device().type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"\n{size} px on {hardware}: {work}")
    print(f"{'phase':<14}{'plain s':>9}{'alkit s':>9}{'plain img/s':>13}{'alkit img/s':>13}{'ratio':>7}")
    rows = [(phase, theirs[phase], ours[phase], count) for phase, count in images.items()]
    scoring = [row[1:] for row in rows if row[0] not in ("supervised", "semi")]
    rows.append(("all scoring", *map(sum, zip(*scoring))))
    rows.append(("round", sum(theirs.values()), sum(ours.values()), sum(images.values())))
    for phase, slow, fast, count in rows:
        count *= work.members
        print(f"{phase:<14}{slow:>9.1f}{fast:>9.1f}{count / slow:>13.0f}{count / fast:>13.0f}{slow / fast:>7.2f}")
    print(f"alkit's round includes {ours['decode, save']:.1f} s for decoding once and saving the model.")
    for seconds in (sum(round.values()) for round in later):
        print(
            f"A later round, with kernels already chosen: {seconds:.1f} s, ratio {sum(theirs.values()) / seconds:.2f}."
        )
    print(f"Accuracy: plain {100 * their_accuracy:.1f} %, alkit {100 * our_accuracy:.1f} %.", flush=True)
    if inside:
        outside = 100 * (1 - inside / sum(ours.values()))
        print(f"Outside forward, backward and optimiser: {outside:.1f} % of alkit's round.", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, choices=[32, 224], default=[32, 224])
    parser.add_argument("--compile", action="store_true", help="use torch.compile however short the phases are")
    parser.add_argument("--miniature", action="store_true", help="a few images, to test this script")
    options = parser.parse_args()
    on_cpu = {32: Work(128, 1024, 200, 2, 10, 256), 224: Work(32, 64, 32, 2, 1, 32)}
    on_gpu = {32: Work(1024, 32_768, 400, 5, 10, 256), 224: Work(512, 8192, 400, 2, 10, 256)}
    for size in options.sizes:
        work = (on_gpu if device().type == "cuda" else on_cpu)[size]
        compare(size, Work(8, 16, 8, 1, 1, 8) if options.miniature else work, options.compile)
