import numpy as np
import pytest
import torch
from helpers import TINY, rows
from sklearn import metrics

from alkit import load_model
from alkit.datamodules.digits import Digits


@pytest.mark.parametrize("options", ["--strategy vr_filter --model.members 2", "--strategy margin"])
def test_open_set_metrics_equal_scikit_learns_on_the_saved_model(alkit, options):
    alkit(f"fit {TINY} {options} --rounds 1 --out run")
    found, model, last = Digits(pool_size=60).benchmark(0), load_model("run"), rows("run/metrics.csv")[-1]
    test, classes = found.tests["accuracy"], len(found.classes)
    probs = np.concatenate([model.predict(test.inputs), model.predict(found.test_outliers)])
    truth = np.concatenate([test.labels, np.full(len(found.test_outliers), classes)])
    images = model.prepare(model.pipeline.store(test.inputs).take(torch.arange(len(test.labels))))
    first_member = model.predictor(images)[0][:, 0, :classes].argmax(1)
    bought = [row for row in rows("run/labels.csv") if row["round"] != "0" and row["label"] != "outlier"]
    expected = {
        "accuracy": metrics.accuracy_score(test.labels, first_member),
        "balanced_accuracy": metrics.balanced_accuracy_score(test.labels, first_member),
        "auroc": metrics.roc_auc_score(truth == classes, probs[:, -1] if model.outlier_class else 1 - probs.max(1)),
        "mean_average_precision": np.mean(
            [metrics.average_precision_score(truth == c, probs[:, c]) for c in range(classes)]
        ),
        "inlier_recall": len(bought) / (found.train.labels[found.split.pool] < classes).sum(),
    }
    assert {name: float(last[name]) for name in expected} == pytest.approx(expected, abs=1e-4)
