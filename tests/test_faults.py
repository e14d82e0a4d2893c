"""Damaged files, a full disk, and what earlier releases stored."""

import errno
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from helpers import OFFLINE, REPOSITORY, SHORT, TINY, answer_file, rows

from alkit import Project

FIT = f"fit {TINY} --strategy mqnet {SHORT['mqnet']} --out run"
FORMAT_1 = REPOSITORY / "tests" / "format1"


def truncate(*paths):
    assert paths
    for path in paths:
        os.truncate(path, os.path.getsize(path) // 2)


@pytest.mark.parametrize(
    "pattern",
    [
        "run/rounds/001.json",
        "run/rounds/001.state.pt",
        "run/model.pt",
        "run/*.csv",
        "run/config.yaml",
        "cache/pretrained/*.pt",
    ],
)
def test_truncated_files_are_rebuilt(alkit, pattern):
    alkit(FIT)
    expected = rows("run/labels.csv")
    truncate(*Path().glob(pattern))
    alkit(f"{FIT} --rounds {3 if 'cache' in pattern else 2}")
    assert rows("run/labels.csv")[:24] == expected
    alkit("export run --weights model.pt --labels labels.csv")


def test_truncated_files_that_get_a_message(alkit):
    alkit(FIT)
    expected = rows("run/labels.csv")
    truncate("run/model.pt", "run/run.json")
    assert "model.pt is truncated" in alkit("fit --model.weights run/model.pt", status=2)
    assert "Delete it and repeat" in alkit(FIT, status=2)
    Path("run/run.json").unlink()
    assert "config.yaml" in alkit(f"{FIT} --seed 1", status=2)
    alkit(FIT)
    assert rows("run/labels.csv") == expected


@pytest.mark.parametrize(("code", "message"), [(errno.ENOSPC, "Free some space"), (errno.EROFS, "can write to")])
def test_a_disk_that_fails_loses_no_round(alkit, monkeypatch, code, message):
    def fail(descriptor, sync=os.fsync):
        if Path("run/rounds/001.json").exists():
            raise OSError(code, os.strerror(code))
        sync(descriptor)

    alkit(f"{FIT} --out whole")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        assert message in alkit(FIT, status=2)
    assert "round 1/" not in alkit(FIT) and rows("run/labels.csv") == rows("whole/labels.csv")


def test_a_damaged_project(alkit, project, truth):
    alkit("teach project", answer_file(dict(list(truth.items())[:20])))
    alkit("predict project images --output before.csv")
    truncate("project/model.pt", *Path("cache/features").glob("*/*.npz"))
    alkit("predict project images --output after.csv")
    assert rows("before.csv") == rows("after.csv")
    truncate("project/project.db")
    assert "--labels project/labels.csv" in alkit("status project", status=2)
    alkit(f"init new --images images --labels project/labels.csv {OFFLINE}")
    assert len(Project("new").labels()) == 20


def test_a_run_of_format_1_opens_and_goes_on(alkit):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    stored = rows("run/labels.csv")
    alkit("predict run images --output out.csv")
    for new, old in zip(rows("out.csv"), rows("run-predictions.csv"), strict=True):
        assert new["class"] == old["class"] and float(new["confidence"]) == pytest.approx(
            float(old["confidence"]), abs=1e-3
        )
    assert "eaoa" in alkit("report run")
    assert "Resuming" in alkit("fit --config run/config.yaml --out run --rounds 2")
    assert rows("run/labels.csv")[: len(stored)] == stored and len(rows("run/metrics.csv")) == 3


def test_a_project_of_format_1_opens_and_goes_on(alkit):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    stored = rows("project/labels.csv")
    alkit("update project --images images")
    alkit("export project --labels out.csv --history history.csv")
    assert rows("out.csv") == stored and len(stored) == 6 and len(rows("history.csv")) == 7
    assert "4 pending" in alkit("query project") and "3 new" in alkit("query project --new --budget 3")
    alkit("predict project images --output out.csv")
    assert len(rows("out.csv")) == 24


def test_newer_formats_are_refused_by_name(alkit):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    Path("run/run.json").write_text(json.dumps({"format": 2}))
    with closing(sqlite3.connect("project/project.db")) as connection:
        connection.execute("PRAGMA user_version = 2")
    for command in ("report run", "fit --config run/config.yaml --out run", "status project"):
        assert "has format 2, but this alkit reads formats up to 1" in alkit(command, status=2)
