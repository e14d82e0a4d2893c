"""Editing classes, undoing, browsing and data sets, from the command line."""

import json
import random
import shutil
from pathlib import Path

import pytest
from helpers import answer_file, labels_of, picture, rows
from torchvision.datasets import ImageFolder

from alkit import AlkitError


@pytest.fixture
def taught(project, truth):
    project.teach(answer_file(dict(list(truth.items())[:20]), "first.csv"))
    return project


def test_each_edit_and_an_old_file_after_it(alkit, taught):
    for edit in ("add blue", "describe blue 'the sky'", "rename red crimson", "merge green blue"):
        printed = alkit("classes project", edit)
    assert [line.split() for line in printed.splitlines()[1:]] == [
        ["crimson", "5"],
        ["blue", "5", "the", "sky"],
        ["outlier", "10"],
    ]
    edited = labels_of(taught)
    assert "'red' is now 'crimson'" in alkit("teach project first.csv --new-classes") and labels_of(taught) == edited
    alkit("classes project remove blue")
    assert "was removed" in alkit("teach project first.csv --new-classes", status=2) and len(taught.labels()) == 15
    assert "remove class blue" in alkit("undo project") and labels_of(taught) == edited
    alkit("classes project remove blue --as-outliers")
    assert list(labels_of(taught).values()).count("outlier") == 15
    alkit("export project --history history.csv")
    assert {"add class blue", "rename class red to crimson"} < {row["source"] for row in rows("history.csv")}
    for wrong in ("add Crimson", "add skip", "rename nothing x", "remove crimson", "merge crimson crimson"):
        alkit("classes project", wrong, status=2)


@pytest.mark.parametrize("seed", range(5))
def test_any_edits_and_answers_can_be_undone_in_turn(taught, seed):
    def state():
        return labels_of(taught), taught.classes, taught.setting("descriptions") or {}, taught.pending()

    rng, _ = random.Random(seed), taught.query(10)
    states = [state()]
    for step in range(15):
        one, other = rng.choice(taught.classes), rng.choice(taught.classes)
        edits = [
            ("add", f"n{step}"),
            ("rename", one, f"n{step}"),
            ("merge", one, other),
            ("remove", one),
            ("describe", one, "x"),
        ]
        try:
            if rng.random() < 0.4:
                if not any(vars(taught.teach(answer_file({f"00{20 + step}.png": one}))).values()):
                    continue
            else:
                edit, *names = rng.choice(edits)
                with taught.edit_classes() as classes:
                    getattr(classes, edit)(*names)
        except AlkitError:
            assert state() == states[-1]
        else:
            states.append(state())
    while states[1:]:
        assert state() == states.pop()
        taught.undo()
    assert state() == states[0]


def test_browsing_from_the_command_line(alkit, taught, truth):
    listed = alkit("browse project --label '(none)' --prediction red").splitlines()
    assert [line.split("\t")[0] for line in listed if "\t" in line] == [
        p for p in list(truth)[20:] if truth[p] == "red"
    ]
    assert alkit("browse project --folder a") == "a/x.jpg\tred\n"
    assert "first.csv" in alkit("browse project --history a/x.jpg")


def test_data_sets_keep_copies_on_one_side(alkit, taught):
    for number in range(15):
        shutil.copy(f"images/{number:04}.png", f"images/test_{number}.png")
    picture("images/scan.tif", (200, 0, 0), 0)
    picture("images/lone.png", (0, 0, 200), 0)
    taught.teach(answer_file({"scan.tif": "red", "lone.png": "blue"}), new_classes=True)
    assert "Left out blue" in alkit("export project --dataset one --format yolo --val 0.3")
    train, val = (ImageFolder(f"one/{side}") for side in ("train", "val"))
    assert train.classes == val.classes == ["green", "outlier", "red"] and len(train) + len(val) == 36
    contents = [{Path(file).read_bytes() for file, _ in side.samples} for side in (train, val)]
    assert not contents[0] & contents[1] and len(contents[1]) == 2 + 3 + 2

    alkit("export project --dataset two --format fiftyone --val 0.3")
    table, held_out = (json.loads(Path(f"two/{name}.json").read_text()) for name in ("labels", "val"))
    assert {file.stem for file in Path("two/data").iterdir()} == set(table["labels"]) and len(table["labels"]) == 37
    assert table["classes"][table["labels"]["lone"]] == "blue" and len(held_out["labels"]) == len(val)
    alkit("export project --dataset three --val 0.3 --seed 1")
    assert {f.name for f in Path("three/val").glob("*/*")} != {f.name for f in Path("one/val").glob("*/*")}
