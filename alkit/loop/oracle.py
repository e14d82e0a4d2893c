"""The only holder of a benchmark's hidden labels and test sets, and the measurements that need them."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy

from alkit.data.datamodule import Benchmark
from alkit.features.pipeline import InputPipeline
from alkit.models.predictor import Predictor, PseudoLabels
from alkit.moved import old_names


@old_names("frontend")
class BenchmarkOracle:
    def __init__(self, benchmark: Benchmark, pipeline: InputPipeline) -> None:
        self._pipeline, self._classes = pipeline, len(benchmark.classes)
        self._labels = torch.from_numpy(benchmark.train.labels)
        self._tests = {
            metric: (pipeline.store(test.inputs), torch.from_numpy(test.labels))
            for metric, test in benchmark.tests.items()
        }

    def answer(self, rows: Tensor) -> Tensor:
        return self._labels[rows]

    def evaluate(self, predictor: Predictor) -> dict[str, float]:
        """The accuracy of member 0 on each test set and of the ensemble on the first, among the inlier classes."""
        engine, views, scores = self._pipeline.engine, self._pipeline.views, {}
        for metric, (store, labels) in self._tests.items():
            [logits] = engine.map(
                lambda batch: predictor(views.plain(batch))[:1], store, torch.arange(len(store)), "testing"
            )
            logits = logits.cpu()[..., : self._classes]
            scores[metric] = self._accuracy(logits[:, 0], labels)
            scores.setdefault("ensemble_accuracy", self._accuracy(logits.softmax(-1).mean(1), labels))
        return scores

    def _accuracy(self, scores: Tensor, labels: Tensor) -> float:
        return float(multiclass_accuracy(scores.argmax(1), labels, self._classes, average="micro"))

    def judge(self, taught: PseudoLabels | None, rows: Tensor) -> tuple[dict[str, float], dict[str, Any]]:
        """How often the pseudo-labels were right, and histograms of the weights of right and wrong ones."""
        if taught is None:
            return {}, {}
        truth, weights = self._labels[rows], taught.weights.cpu()
        right, inlier = taught.targets.cpu() == truth, truth < self._classes
        groups = {
            "pseudo_accuracy": right,
            "pseudo_accuracy_inliers": right[inlier],
            "pseudo_accuracy_outliers": right[~inlier],
        }
        histograms = {"right": weights[right], "wrong": weights[~right]}
        return (
            {name: float(group.float().mean()) for name, group in groups.items() if len(group)},
            {name: values.histc(20, 0, 1).long().tolist() for name, values in histograms.items()},
        )
