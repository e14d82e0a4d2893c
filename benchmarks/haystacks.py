"""The data of the rare-class benchmarks. `haystack.py` and `find.py` run them."""

import shutil

import numpy as np


def haystack(data, seed):
    """200 inliers of five classes among 20,000 CIFAR-100 features. Returns the classes, and the rows to start from."""
    draws, labels = np.random.default_rng(seed), data["y_train"]
    classes = np.sort(draws.choice(100, 5, replace=False))
    inliers = np.array([draws.choice(np.flatnonzero(labels == c), 41, replace=False) for c in classes])
    outliers = draws.choice(np.flatnonzero(~np.isin(labels, classes)), 19_800, replace=False)
    return classes, inliers[:, 0], np.concatenate([inliers[:, 1:].flatten(), outliers])


def nameless_copy(files, folder):
    """Copy files out of their class folders, in a random order. Returns the class of each new name."""
    folder.mkdir(parents=True, exist_ok=True)
    truth = {}
    for number, place in enumerate(np.random.default_rng(0).permutation(len(files))):
        file = files[place]
        shutil.copyfile(file, folder / f"{number:05}{file.suffix}")
        truth[f"{number:05}{file.suffix}"] = file.parent.name
    return truth


def photo_haystack(root, classes):
    """27 Tiny ImageNet photographs of each class, and 1,853 of the other classes."""
    draws, files = np.random.default_rng(0), sorted(root.glob("*/*"))
    groups = [([f for f in files if f.parent.name == name], 27) for name in classes]
    groups.append(([f for f in files if f.parent.name not in classes], 1853))
    return [group[place] for group, count in groups for place in draws.choice(len(group), count, replace=False)]


def reference_files(root):
    """1,000 pictures of a CIFAR-100 folder, drawn without regard to their class."""
    files = sorted(root.glob("train/*/*"))
    return [files[place] for place in np.random.default_rng(0).choice(len(files), 1000, replace=False)]
