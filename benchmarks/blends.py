"""Does TBU's HA set catch ambiguous images? A tenth of the pool is replaced by even blends of two classes."""

import argparse
import tempfile
from dataclasses import replace

import numpy as np

from alkit.cli.experiment_cli import ExperimentCLI
from alkit.runs.folder import RunFolder


def shares(args, seed, out):
    experiment = ExperimentCLI("fit", "", ["--config", "cpu/tbu", *args, "--seed", str(seed)]).experiment
    experiment.data.prepare_data()
    benchmark = experiment.data.benchmark(seed)
    images, labels, pool = benchmark.train.inputs.array, benchmark.train.labels, benchmark.split.pool
    rng = np.random.default_rng(seed)
    blended = rng.choice(pool, len(pool) // 10, replace=False)
    partners = [rng.choice(pool[labels[pool] != labels[row]]) for row in blended]
    images[blended] = images[blended] // 2 + images[partners] // 2
    experiment.data.benchmark = lambda seed: benchmark
    folder = RunFolder(replace(experiment, rounds=1, out=out).run().path)
    ambiguous = np.isin(benchmark.train.ids, folder.artifacts(0)["set_ha"])
    return ambiguous[blended].mean(), ambiguous[np.setdiff1d(pool, blended)].mean()


if __name__ == "__main__":
    _, args = argparse.ArgumentParser(description=__doc__ + " Options go to `alkit fit`.").parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [shares(args, seed, f"{folder}/{seed}") for seed in range(3)]
    for seed, (blends, others) in enumerate(results):
        print(f"seed {seed}: HA holds {100 * blends:.1f} % of the blends and {100 * others:.1f} % of the other images")
