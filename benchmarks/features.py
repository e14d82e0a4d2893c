"""Build the other benchmarks' input: CIFAR-100 as facebook/dinov2-small features at 98 px, sorted by class."""

import argparse

import numpy as np
import torch

from alkit import ModelOptions
from alkit.datamodules.cifar import CIFAR100
from alkit.features.pipeline import InputPipeline
from alkit.training.engines.eager import Engine

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", help="the .npz file to write")
    parser.add_argument("--root", help="the folder that holds cifar-100-python/ (default: download it)")
    options = parser.parse_args()

    data = CIFAR100(root=options.root)
    data.prepare_data()
    source = data.load()
    model = ModelOptions(backbone="facebook/dinov2-small", frozen=True, image_size=98, crop=1.0)
    pipeline = InputPipeline(
        model, source.train.inputs, Engine(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    )
    arrays = {"classes": np.array(source.classes)}
    for name, subset in {"train": source.train, "test": source.test}.items():
        ordered = subset.take(np.argsort(subset.labels, kind="stable"))
        arrays |= {
            f"x_{name}": pipeline.store(ordered.inputs).content.half().cpu().numpy(),
            f"y_{name}": ordered.labels,
        }
    np.savez(options.output, **arrays)
