"""The engineer's loop, with a script as the person: five rounds of query and teach on a folder with nameless files."""

import argparse
import csv
import hashlib
import shutil
import tempfile
from pathlib import Path

from alkit.cli import main
from alkit.io.tables import write_csv


def alkit(*args):
    if main([str(arg) for arg in args]):
        raise SystemExit(1)


def rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def play(strategy, seed, work, truth, classes, test, options):
    project, batch, answers = work / f"{strategy}-{seed}", work / "batch.csv", work / "answers.csv"
    alkit(
        "init",
        project,
        "--images",
        work / "images",
        "--classes",
        ",".join(classes),
        "--strategy",
        strategy,
        "--seed",
        seed,
        *options,
    )
    found = 0
    for _ in range(5):
        alkit("query", project, "--budget", 100, "--output", batch)
        labels = [
            (row["path"], truth[row["path"]] if truth[row["path"]] in classes else "outlier") for row in rows(batch)
        ]
        found += sum(label != "outlier" for _, label in labels)
        write_csv(answers, ["path", "label"], labels)
        alkit("teach", project, answers)
    alkit("predict", project, test, "--output", work / "predictions.csv")
    right = [row["class"] == row["path"].partition("/")[0] for row in rows(work / "predictions.csv")]
    return f"{strategy}, seed {seed}: accuracy {100 * sum(right) / len(right):.1f} %, {found} inliers in 500 labels"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__ + " Further options go to `alkit init`.")
    parser.add_argument("root", type=Path, help="class folders under train/; the classes under test/ are the inliers")
    own, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        work, truth = Path(folder), {}
        (work / "images").mkdir()
        for file in sorted(own.root.glob("train/*/*")):
            name = hashlib.sha256(str(file.relative_to(own.root)).encode()).hexdigest()[:12] + file.suffix
            truth[name] = file.parent.name
            shutil.copyfile(file, work / "images" / name)
        classes = sorted(path.name for path in (own.root / "test").iterdir())
        results = [
            play(s, seed, work, truth, classes, own.root / "test", options)
            for s in ("inlier_herding", "random")
            for seed in range(3)
        ]
    print(*results, sep="\n")
