"""Damaged files and a full disk."""

import errno
import os
from pathlib import Path

import pytest
from helpers import OFFLINE, SHORT, TINY, answer_file, rows

from alkit import Project

FIT = f"fit {TINY} --strategy mqnet {SHORT['mqnet']} --out run"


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
    assert "alkit recover project" in alkit("status project", status=2)
    alkit(f"init new --images images --labels project/labels.csv {OFFLINE}")
    assert len(Project("new").labels()) == 20
