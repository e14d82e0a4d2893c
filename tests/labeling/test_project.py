"""The loop with a person as its oracle."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, ODD_NAMES, OFFLINE, SHORT, answer_file, colour_folders, labels_of, picture, rows
from PIL import Image
from processes import command, finish, start

from alkit import Project, load_model
from alkit.io.tables import unprotect


def status(alkit):
    printed = alkit("status project --json")
    return json.JSONDecoder().raw_decode(printed)[0]


def batch(alkit, options=""):
    alkit(f"query project --budget 10 --output batch.csv {options}")
    return [unprotect(row["path"]) for row in rows("batch.csv")]


def test_from_no_labels_to_a_model(alkit, project, truth):
    import onnxruntime

    first = batch(alkit)
    assert {truth[path] for path in first} == {"red", "green", "outlier"} and batch(alkit) == first
    assert finish(start(command, "teach project", answer_file({path: truth[path] for path in first[:6]}))) == [0]
    assert batch(alkit) == first[6:]
    assert {"images": 60, "labeled": 6, "pending": 4}.items() <= status(alkit).items()
    alkit("teach project", answer_file({path: truth[path] for path in first}))
    second = batch(alkit)
    assert len({*first, *second}) == 20 and [row["suggestion"] for row in rows("batch.csv")] == [
        truth[p] for p in second
    ]
    alkit("teach project", answer_file({path: truth[path] for path in second}))
    assert status(alkit)["recent_inlier_rate"] >= 0.8

    alkit("predict project images --output out.csv")
    predicted = {unprotect(row["path"]): row for row in rows("out.csv")}
    assert {
        p: "outlier" if float(r["outlier_probability"]) > 0.5 else r["class"] for p, r in predicted.items()
    } == truth
    alkit("export project --onnx model.onnx --weights model.pt")
    pixels = np.asarray(Image.open("images/0003.png"))[None]
    [probs] = onnxruntime.InferenceSession("model.onnx").run(
        None, {"inputs": pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    )
    assert probs[0, 2] == pytest.approx(float(predicted["0003.png"]["outlier_probability"]), abs=1e-3)
    np.testing.assert_allclose(load_model("model.pt").predict(pixels), probs, atol=1e-4)


def test_teach_repeats_corrects_and_skips(alkit, project):
    answers = answer_file({"0000.png": "red", "0001.png": " Green", "0002.png": "skip", "0003.png": ""})
    assert "2 new labels, 0 corrected, 1 skipped" in alkit("teach project", answers)
    assert "0 new labels, 0 corrected, 0 skipped, 3 already" in alkit("teach project", answers)
    assert "1 corrected" in alkit("teach project", answer_file({"0000.png": "outlier", "0001.png": "skip"}))
    assert labels_of(project) == {"0000.png": "outlier", "0001.png": "green"}
    alkit("export project --history history.csv")
    assert [row["label"] for row in rows("history.csv") if row["path"] == "0000.png"] == ["red", "outlier"]
    assert "0002.png" not in batch(alkit, "--budget 99") and len(project.pending()) == 57


def test_an_import_is_all_or_nothing(alkit, project):
    Path("bad.csv").write_text("path,label\n0000.png,red\nnone.png,red\n0001.png,gren\n0000.png,green\n")
    printed = alkit("teach project bad.csv", status=2)
    assert all(
        part in printed
        for part in ("line 3: there is no image", "line 4: unknown class 'gren'. Did you mean 'green'", "line 5")
    )
    alkit("teach project bad.csv --new-classes", status=2)
    assert "not an answer" in alkit("teach project", answer_file({"0000.png": "Unsure"}), status=2)
    assert not labels_of(project) and project.classes == ["red", "green"]


def test_query_never_overwrites_typed_answers(alkit, project):
    typed = answer_file({batch(alkit)[0]: "red"}, "batch.csv").read_text()
    assert (
        "alkit teach" in alkit("query project --output batch.csv", status=2) and Path("batch.csv").read_text() == typed
    )
    alkit("teach project batch.csv")
    assert len(batch(alkit)) == 9


def test_labels_stay_with_their_images_while_the_folder_changes(alkit, project, truth):
    given = {path: truth[path] for path in batch(alkit)}
    alkit("teach project", answer_file(given))
    picture("images/!first.png", COLOURS["red"], 999)
    assert "features of 1 images" in alkit("query project --budget 5")
    removed, edited = list(given)[:2]
    Path("images", removed).unlink()
    picture(Path("images", edited), (1, 2, 3), 1000)
    Path("images").rename("moved")
    assert "alkit update project --images" in alkit("query project", status=2)
    assert "none of the project's images" in alkit("update project --images", colour_folders("other"), status=2)
    alkit("update project --images moved --classes blue")
    del given[edited]
    assert labels_of(project) == given and status(alkit)["unusable"] == {removed: "missing"}
    assert len(batch(alkit, "--new")) == 10 and project.classes == ["red", "green", "blue"]


def test_copies_cost_one_label_and_bad_files_none(alkit, project):
    shutil.copy("images/0000.png", "images/copy.png")
    Path("images/empty.jpg").touch()
    queried = batch(alkit, "--budget 99")
    assert len(queried) == 60 and not {"copy.png", "empty.jpg"} & set(queried)
    alkit("teach project", answer_file({"copy.png": "red"}))
    assert labels_of(project) == {"0000.png": "red", "copy.png": "red"}
    assert {"labeled": 1, "pending": 59, "copies": 1, "unusable": {"empty.jpg": "empty file"}}.items() <= status(
        alkit
    ).items()
    picture("images/copy.png", (1, 2, 3), 5)
    project.scan()
    assert labels_of(project) == {"0000.png": "red"}


def test_odd_names_survive_and_stay_text(alkit, project, truth):
    assert set(batch(alkit, "--budget 99")) == set(truth)
    assert "'=1+1.jpg" in [row["path"] for row in rows("batch.csv")]
    alkit("teach project", answer_file({row["path"]: truth[unprotect(row["path"])] for row in rows("batch.csv")}))
    assert "Every image" in alkit("query project")
    alkit("export project --labels out.csv --folders sorted")
    copies = {file.read_bytes(): file.parent.name for file in Path("sorted").glob("*/*")}
    assert copies == {Path("images", name).read_bytes(): label for name, label in truth.items()}
    assert all(Path("sorted", truth[name], name).exists() for name in ODD_NAMES[2:])
    for number, source in enumerate(["out.csv", "sorted"]):
        alkit(f"init again{number} --images images --labels {source} {OFFLINE}")
        assert labels_of(Project(f"again{number}")) == truth


def test_examples_from_outside_the_image_folder(alkit, truth):
    colour_folders("examples", per_class=2, seed=5)
    assert "unknown class 'blue'" in alkit(
        f"init project --images images --labels examples --classes red {OFFLINE}", status=2
    )
    assert not list(Path("project").rglob("*.db")) and not list(Path("project").rglob("*.png"))
    alkit(f"init project --images images --labels examples {OFFLINE}")
    shutil.rmtree("examples")
    assert set(batch(alkit)) < set(truth) and status(alkit)["classes"] == dict.fromkeys(COLOURS, 2) | {"outlier": 0}
    assert "already a project" in alkit(f"init project --images images --classes a {OFFLINE}", status=2)


def test_a_class_without_examples_is_looked_for(alkit, project, truth):
    alkit("teach project", answer_file({path: label for path, label in list(truth.items())[:12] if label != "green"}))
    assert "green" in {truth[path] for path in batch(alkit, "--budget 6")}


def test_status_finds_a_wrong_label(alkit, project, truth):
    assert truth["0003.png"] == "red"
    alkit("teach project", answer_file(dict(list(truth.items())[:56]) | {"0003.png": "green"}))
    batch(alkit)
    found = status(alkit)
    assert [(s["path"], s["suggestion"]) for s in found["suspects"]] == [("0003.png", "red")]
    assert found["accuracy"]["estimate"] == pytest.approx(27 / 28) and "quality is unknown" in alkit("status project")


def test_a_strategy_sees_each_batchs_answers_once(alkit, project, truth):
    alkit("teach project", answer_file(dict(list(truth.items())[:4])))
    alkit("update project --strategy helpers.Remembers")
    for answered, options in [(6, ""), (3, "--new"), (10, "--new")]:
        alkit("teach project", answer_file({path: truth[path] for path in batch(alkit, options)[:answered]}))
        alkit("predict project images")
    alkit("update project --classes blue")
    batch(alkit)
    assert Path("observed.txt").read_text() == "1 6 True\n2 3 True\n"


@pytest.mark.parametrize("name", ["vr_filter", "mqnet"])
def test_any_strategy_and_a_backbone_that_trains(alkit, truth, name):
    model = "--model.backbone small_cnn --model.frozen false --model.members 2 --model.train.min_steps 20"
    alkit(f"init project --images images --classes red,green --strategy {name} {SHORT.get(name, '')} {model}")
    for _ in range(3):
        alkit("teach project", answer_file({path: truth[path] for path in batch(alkit)}))
    assert status(alkit)["labeled"] == 30 and "agrees" in alkit("export project --onnx model.onnx")


def test_a_missing_extra_says_what_to_install(alkit, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "alkit.labeling.web.server", raising=False)
    assert "pip install '.[label]'" in alkit("label project", status=2)
