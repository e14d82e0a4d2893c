import numpy as np
import pytest

from alkit import AlkitError
from alkit.data.split import class_ids, hold_out, load_split, make_split, save_split


@pytest.mark.parametrize("seed", range(200))
def test_properties_of_any_split(seed, tmp_path):
    rng = np.random.default_rng(seed)
    classes, per_class = list("abcde"[: rng.integers(2, 6)]), int(rng.integers(1, 4))
    counts = [*rng.integers(per_class + 1, 60, len(classes)), rng.integers(50, 400)]
    targets = np.arange(len(counts)).repeat(counts)
    ratio = [None, 0, 0.05, 0.5, 0.8, 0.9, 0.97][seed % 7]
    largest = make_split(targets, classes, seed, per_class=per_class, ratio=ratio)
    size = int(rng.integers(1, len(largest.pool) + 1))
    sampled = make_split(targets, classes, seed, per_class=per_class, ratio=ratio, pool_size=size)

    inliers = sum(counts[:-1]) - per_class * len(classes)
    share = counts[-1] / (inliers + counts[-1]) if ratio is None else ratio
    for split in (largest, sampled):
        assert np.bincount(targets[split.initial], minlength=len(counts)).tolist() == [per_class] * len(classes) + [0]
        assert len({*split.initial, *split.pool}) == len(split.initial) + len(split.pool)
        assert abs((targets[split.pool] == len(classes)).sum() - share * len(split.pool)) <= 1
    outliers = (targets[largest.pool] == len(classes)).sum()
    assert outliers == counts[-1] or len(largest.pool) - outliers == inliers
    assert len(sampled.pool) == size and np.array_equal(sampled.initial, largest.initial)

    ids = [f"é/{row}" for row in range(len(targets))]
    save_split(tmp_path / "split.json", sampled, ids, classes)
    shifted = load_split(tmp_path / "split.json", ["new", *ids], classes)
    assert np.array_equal(shifted.pool - 1, sampled.pool) and np.array_equal(shifted.initial - 1, sampled.initial)


def test_hold_out_leaves_every_class_a_training_image():
    labels = np.array([0] * 10 + [1] * 2 + [2])
    train, test = hold_out(labels, 0.2, seed=0)
    assert np.bincount(labels[train]).tolist() == [8, 1, 1] and np.bincount(labels[test]).tolist() == [2, 1]


def test_classes_by_name_or_id():
    assert class_ids(["lion", 0], ["bear", "cat", "lion"]) == [2, 0]
    assert class_ids([10, 2], ["10", "2", "3"]) == [0, 1]
    with pytest.raises(AlkitError, match="Unknown class '0'"):
        class_ids([0, 2], ["10", "2", "3"])
