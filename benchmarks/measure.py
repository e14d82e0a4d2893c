"""Timing and peak memory, for the scripts in this folder."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

STANDARD_INLIERS = [3, 42, 43, 88, 97, 15, 19, 21, 32, 39, 35, 63, 64, 66, 75, 37, 50, 65, 74, 80]


@dataclass
class Cost:
    """Seconds, and gigabytes before and at the peak of a block. Memory-mapped files are not counted."""

    seconds: float = 0.0
    before: float = 0.0
    peak: float = 0.0

    def __enter__(self):
        self.before = self.peak = self._now()
        self._done = threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        self._start = time.perf_counter()
        return self

    def __exit__(self, *error):
        self.seconds = time.perf_counter() - self._start
        self._done.set()
        self._watcher.join()
        del self._done, self._watcher

    def _now(self):
        import psutil  # Only the bench extra has it, and `make gpu-check` does without.

        memory = psutil.Process().memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 1e9

    def _watch(self):
        while not self._done.wait(0.02):
            self.peak = max(self.peak, self._now())


def alone(function, *arguments):
    """Call a function in a fresh process, so that no measurement inherits another's heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call, multiprocessing.get_start_method(), function, arguments).result()


def _call(start_method, function, arguments):
    # A spawned process would spawn its DataLoader workers too, and each would import torch again.
    multiprocessing.set_start_method(start_method, force=True)
    return function(*arguments)


def jittered(features, count, dtype=np.float32):
    """Noisy copies of real features, as clustered data of any size, and the row that each one copies."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(count) % len(features) if count >= len(features) else rng.permutation(len(features))[:count]
    copies, noise = np.empty((count, features.shape[1]), dtype), 0.3 * features[::50].astype(np.float32).std()
    for start in range(0, count, 10_000):
        part = features[rows[start : start + 10_000]]
        copies[start : start + 10_000] = part + noise * rng.standard_normal(part.shape, np.float32)
    return copies, rows
