"""Selection speed: beside scikit-activeml and submodlib, and on very large pools."""

import argparse
import time

import numpy as np
import torch
import torch.nn.functional as F
from measure import STANDARD_INLIERS, Cost, alone, jittered

import alkit


def load(path, size, outliers=True):
    """1,000 labeled images, a pool, and a 21-class logistic regression's probabilities for both."""
    from sklearn.linear_model import LogisticRegression

    data = np.load(path)
    order = np.random.default_rng(0).permutation(len(data["y_train"]))
    features = data["x_train"][order].astype(np.float32)
    target_of = np.full(100, 20)
    target_of[STANDARD_INLIERS] = range(20)
    targets = target_of[data["y_train"][order]]
    labeled = np.arange(1000) if outliers else np.flatnonzero(targets < 20)[:1000]
    model = LogisticRegression(C=0.01, max_iter=300).fit(features[labeled], targets[labeled])
    rest = np.delete(features, labeled, axis=0)
    pool = rest[:size] if size <= len(rest) else jittered(rest, size)[0]

    def probs(rows):
        logits = torch.from_numpy(rows) @ torch.tensor(model.coef_.T).float() + torch.tensor(model.intercept_).float()
        return F.pad(logits, (0, 21 - logits.shape[1]), value=-30.0).softmax(1).numpy()

    known = {
        "labeled_features": features[labeled],
        "labeled_probs": probs(features[labeled]),
        "labeled_targets": targets[labeled],
    }
    return model, {"features": pool, "probs": probs(pool), "outlier_class": True, **known}


def activeml(name, model, inputs, budget):
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, CoreSet

    size = len(inputs["features"])
    features = np.concatenate([inputs["features"], inputs["labeled_features"]])
    targets = np.concatenate([np.full(size, np.nan), inputs["labeled_targets"]])
    if name == "coreset":
        return CoreSet(random_state=0).query(features, targets, batch_size=budget)
    classifier = SklearnClassifier(model, classes=np.arange(21))
    return Badge(random_state=0).query(features, targets, classifier, fit_clf=False, batch_size=budget)


def by_submodlib(name, model, inputs, budget):
    """As SIMILAR's code does it: dense gradient embeddings, and submodlib's kernels between them."""
    from submodlib import FacilityLocationConditionalMutualInformationFunction as FLCMI
    from submodlib.helper import create_kernel

    def gradients(probs, features, targets):
        residual = probs - np.eye(21, dtype=np.float32)[targets]
        return (residual[:, :, None] * np.pad(features, [(0, 0), (0, 1)], constant_values=1)[:, None]).reshape(
            len(probs), -1
        )

    targets = inputs["labeled_targets"]
    pool = gradients(inputs["probs"], inputs["features"], inputs["probs"].argmax(1))
    labeled = gradients(inputs["labeled_probs"], inputs["labeled_features"], targets)
    query, private = labeled[targets < 20], labeled[targets == 20]
    function = FLCMI(
        n=len(pool),
        num_queries=len(query),
        num_privates=len(private),
        data_sijs=create_kernel(X=pool, metric="cosine", method="sklearn"),
        query_sijs=create_kernel(X=query, X_rep=pool, metric="cosine", method="sklearn"),
        private_sijs=create_kernel(X=private, X_rep=pool, metric="cosine", method="sklearn"),
    )
    picks = function.maximize(budget, "LazyGreedy", stopIfZeroGain=False, stopIfNegativeGain=False, show_progress=False)
    return [index for index, _ in picks], function


def beside_peer(path, name, size, budget):
    import skactiveml.pool  # noqa: F401  (imports are not part of anyone's time)
    import submodlib  # noqa: F401

    model, inputs = load(path, size)
    times = []
    for _ in range(3):
        start = time.perf_counter()
        ours = alkit.select(name, budget, **inputs).tolist()
        times.append(time.perf_counter() - start)
    with Cost() as peer:
        theirs = (by_submodlib if name == "similar" else activeml)(name, model, inputs, budget)
    agreement = ""
    if name == "coreset":
        agreement = f"; {len(set(ours) & set(theirs))} picks shared, {int(np.sum(ours == theirs))} in the same place"
    if name == "similar":
        theirs, function = theirs
        agreement = f"; objective {function.evaluate(set(ours)):.3f} against {function.evaluate(set(theirs)):.3f}"
    seconds = float(np.median(times))
    return (
        f"{name}, {budget:,} of {size:,}: alkit {seconds:.2f} s, peer {peer.seconds:.1f} s and "
        f"{peer.peak - peer.before:.1f} GB: {peer.seconds / seconds:.0f}x{agreement}"
    )


def at_scale(path, name, size, budget, outliers=True, options=None):
    _, inputs = load(path, size, outliers)
    with Cost() as cost:
        alkit.select(name, budget, **inputs, **(options or {}))
    case = f"{name} {options or ''}{'' if outliers else 'without labeled outliers'}".strip()
    return f"{case}, {budget:,} of {size:,}: {cost.seconds:.1f} s, {cost.peak - cost.before:.2f} GB beyond the inputs"


CASES = {
    "badge": (beside_peer, "badge", 20_000, 100),
    "coreset": (beside_peer, "coreset", 49_000, 1000),
    "similar": (beside_peer, "similar", 10_000, 100),
    "badge_large": (at_scale, "badge", 1_000_000, 1000),
    "coreset_large": (at_scale, "coreset", 1_000_000, 1000),
    "similar_large": (at_scale, "similar", 320_000, 500),
    "similar_large_no_outliers": (at_scale, "similar", 320_000, 500, False),
    "logdetcmi_large": (at_scale, "similar", 320_000, 500, True, {"function": "logdetcmi"}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", help="the file that features.py writes")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    for case in options.cases:
        function, *arguments = CASES[case]
        print(alone(function, options.features, *arguments), flush=True)
