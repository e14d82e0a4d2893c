"""Nothing overwritten, nothing stale, and a way back from damage."""

import errno
import fcntl
import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
import shortcuts
import torch
from helpers import OFFLINE, QUICK, TINY, Speck, answer_file, colour_folders, labels_of, rows
from processes import finish, start

from alkit import AlkitError, Project, load_model
from alkit.io import locks
from alkit.io.files import sole_writer, write_text
from alkit.labeling.database import connection


@pytest.fixture
def taught(project, truth):
    project.teach(answer_file(dict(list(truth.items())[:20]), "first.csv"))
    return project


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.parts[0] != "cache"}


OUTPUTS = ["query project --output", "predict project images --output"]
OUTPUTS += [f"export project --{what}" for what in ("labels", "history", "weights", "onnx")]


@pytest.mark.parametrize("command", OUTPUTS)
def test_no_output_replaces_what_it_cannot_write_again(alkit, taught, command, monkeypatch):
    monkeypatch.setattr("alkit.io.marks._SETTLED", 0)
    taught.model_file()
    write_text(Path("run/run.json"), "{}")
    shutil.copy("project/model.pt", "run")
    torch.save({"mine": torch.ones(1)}, "mine.pt")
    answer_file({"0030.png": "red"}, "untaught.csv")
    Path("notes.txt").write_text("mine")
    Path("heading.csv").write_text("path,suggestion,confidence,class\n0030.png,,,red\n")
    Path("beside.csv").write_text("path,suggestion,confidence\n0030.png,,,red\n")
    Path("link.csv").symlink_to("project/project.db")
    taught.scan()
    before = files()
    never = ["project/project.db", "project/model.pt", "link.csv", "run/model.pt", "images/0000.png", "."]
    for target in [*never, "mine.pt", "untaught.csv", "notes.txt", "heading.csv", "beside.csv"]:
        assert target in alkit(command, target, status=2)
    for target in never:
        alkit(command, target, "--overwrite", status=2)
    assert files() == before


def test_alkits_own_files_and_taught_answers_are_replaced(alkit, taught):
    for command in OUTPUTS * 2:
        if "onnx" not in command:
            alkit(command, "out.file")
    for name in ["tasks.json", "cvat.zip", "first.csv"] * 2:
        alkit("query project --output", name)
    Path("notes.csv").write_text("path,label,note\n0000.png,green,a fine one\n")
    alkit("query project --output notes.csv")
    assert "a fine one" in Path("notes.taught.csv").read_text()
    Path("notes.txt").write_text("mine")
    alkit("export project --labels notes.txt --overwrite")
    assert len(rows("notes.txt")) == 20


def test_links_and_pipes_stay_what_they_are():
    Path("link").symlink_to("real")
    write_text(Path("link"), "through")
    assert Path("link").is_symlink() and Path("real").read_text() == "through"
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_text, args=(Path("pipe"), "streamed"))
    writer.start()
    assert Path("pipe").read_text() == "streamed" and Path("pipe").is_fifo()


def test_init_leaves_a_users_model_alone(alkit, truth):
    Path("mine").mkdir()
    torch.save({}, "mine/model.pt")
    assert "model.pt exists" in alkit(f"init mine --images images --classes a {OFFLINE}", status=2)


def test_hand_edits_of_labels_csv_are_kept(alkit, taught):
    table = Path("project/labels.csv")
    table.write_text(table.read_text("utf-8").replace("0000.png,green", "0000.png,red"), "utf-8")
    assert "alkit teach project project/labels.edited.csv" in alkit("query project")
    assert "1 corrected" in alkit("teach project project/labels.edited.csv")


def test_an_old_file_reverses_no_correction(alkit, taught):
    alkit("teach project", answer_file({"0000.png": "red"}, "correction.csv"))
    shutil.copy2("first.csv", "renamed.csv")
    Path("first.csv").write_text(Path("first.csv").read_text("utf-8") + "0040.png,red\n", "utf-8")
    for name in ("first.csv", "renamed.csv"):
        assert "0000.png stays red" in alkit("teach project", name)
    assert labels_of(taught)["0040.png"] == "red"
    assert "1 corrected" in alkit("teach project first.csv --force")


def test_a_batch_that_later_labels_have_overtaken(alkit, taught):
    first = taught.query(5)[0]
    alkit("teach project", answer_file({first.path: "red"}))
    assert "--new" not in alkit("query project")
    alkit("teach project", answer_file({"0000.png": "red"}))
    assert "--new" in alkit("query project")


def test_the_model_follows_a_restored_database_and_deleted_images(alkit, taught):
    def trains():
        return "Training" in alkit("predict project images")

    assert [trains(), trains()] == [True, False]
    shutil.copy("project/project.db", "saved.db")
    alkit("teach project", answer_file({"0000.png": "red"}))
    assert trains()
    shutil.copy("saved.db", "project/project.db")
    assert [trains(), trains()] == [True, False]
    Path("images/0003.png").unlink()
    assert trains() and Path("project/backup.later.db").exists()


def test_nothing_outlives_its_weights_file(alkit, truth):
    def new_weights():
        torch.save(Speck().state_dict(), "weights.pt")

    new_weights()
    model = "--model.backbone helpers.Speck --model.weights weights.pt"
    alkit(f"init project --images images --labels {answer_file(dict(list(truth.items())[:20]))} {model}")
    alkit("predict project images --output first.csv")
    alkit(f"fit {TINY} {model} --strategy random --rounds 1 --out run")
    new_weights()
    assert "Extracting" in alkit("predict project images --output second.csv")
    assert "--model.weights names has changed" in alkit(f"fit {TINY} {model} --strategy random --out run", status=2)


@pytest.mark.parametrize("frozen", ["true", "false"])
def test_nothing_outlives_an_edit_of_its_backbone(alkit, frozen, truth, edit_plugin):
    code = "import torch\nclass Net(torch.nn.Conv2d):\n    def __init__(self): super().__init__(3, 4, 3)\n"
    code += "    def forward(self, x): return super().forward(x).{}()\n"
    edit_plugin("own_net", code.format("relu"))
    model = f"--model.backbone own_net.Net --model.frozen {frozen} --strategy margin --model.train.min_steps 0"
    alkit(f"init project --images images --labels {answer_file(dict(list(truth.items())[:20]))} {model}")
    alkit("export project --weights model.pt")
    fit = f"fit --data folder --data.root {colour_folders('data')} {QUICK} {model} --out run"
    alkit(fit, "--rounds 1")
    edit_plugin("own_net", '"""Only a docstring more."""\n' + code.format("relu"))
    assert "Training" not in alkit("predict project images") and load_model("model.pt").classes
    edit_plugin("own_net", code.format("tanh"))
    assert "Training" in alkit("predict project images") and "has changed" in alkit(fit, status=2)
    with pytest.raises(AlkitError, match="gives other features"):
        load_model("model.pt")


@pytest.mark.parametrize("keep", [0, 0.5, None])
@pytest.mark.parametrize("backup", [True, False])
def test_the_advice_for_a_damaged_database_works(alkit, taught, keep, backup):
    taught.teach(colour_folders("examples", 1, seed=7), new_classes=True)
    taught.query(5)
    with taught.read() as db:
        history, pending = db.history(), taught.pending()
    labels = labels_of(taught)
    os.truncate(
        taught.database, int(keep * taught.database.stat().st_size)
    ) if keep is not None else taught.database.unlink()
    if backup:
        for command in ("status project", f"init project --images images --classes a {OFFLINE}"):
            assert alkit(command, status=2).endswith("alkit recover project\n")
        alkit("recover project")
        with taught.read() as db:
            assert (db.history(), taught.pending()) == (history, pending)
    else:
        Path("project/backup.db").unlink()
        Path("images/0000.png").unlink()
        assert "0000.png" in alkit(f"recover project --images images {OFFLINE}") and labels.pop("0000.png")
    assert labels_of(Project("project")) == labels and "is whole" in alkit("recover project", status=2)


def test_init_twice_keeps_the_only_copy_of_the_labels(alkit, taught):
    for _ in range(2):
        for name in ("project.db", "backup.db"):
            Path("project", name).unlink()
        alkit(f"init project --images images --classes a {OFFLINE}")
    assert len(rows("project/labels.before-init.csv")) == 20


def test_a_failed_export_can_be_repeated(alkit, taught, monkeypatch):
    copies, copy = iter(range(5)), shutil.copyfile

    def fill_up(*paths):
        if next(copies, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        copy(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", fill_up)
        alkit("export project --folders sorted", status=2)
    alkit("export project --folders sorted")
    assert len(list(Path("sorted").glob("*/*"))) == 20
    assert "image folder" in alkit("export project --folders images/sorted", status=2)


def test_a_locked_database_is_called_locked(alkit, project, monkeypatch):
    monkeypatch.setattr("alkit.labeling.database.connection.PATIENCE", 0.1)
    with closing(sqlite3.connect(project.database)) as other:
        other.execute("BEGIN EXCLUSIVE")
        printed = alkit("status project", status=2)
    assert "Another program" in printed and "space" not in printed


def test_outside_the_tests_a_commit_waits_for_the_disk(project, monkeypatch):
    monkeypatch.setattr(connection, "DURABLE", [own for own in connection.DURABLE if own != shortcuts.NO_WAITING])
    with project.write() as db:
        assert db.connection.execute("PRAGMA synchronous").fetchone() == (3,)  # EXTRA
        assert db.connection.execute("PRAGMA fullfsync").fetchone() == (1,)


def no_flock(*args):
    raise OSError(errno.ENOSYS, "Function not implemented")


def killed_with_the_lock():
    fcntl.flock, locks.LEASE = no_flock, 0.3
    with sole_writer(Path("run"), ""):
        os.kill(os.getpid(), signal.SIGKILL)


def test_without_flock_a_dead_holders_marker_expires(monkeypatch):
    monkeypatch.setattr(fcntl, "flock", no_flock)
    monkeypatch.setattr(locks, "LEASE", 0.3)
    assert finish(start(killed_with_the_lock)) == [-signal.SIGKILL]
    marker = Path("run/.lock.lease")
    assert os.uname().nodename in marker.read_text()
    marker.write_text(marker.read_text().replace(os.uname().nodename, "another-node"))
    with sole_writer(Path("run"), ""), pytest.raises(AlkitError, match="Another process"), sole_writer(Path("run"), ""):
        pass


def test_waiting_for_a_cache_is_said(capsys):
    with locks.waiting_lock(Path("lock"), "first"):
        waiter = threading.Thread(target=lambda: locks.waiting_lock(Path("lock"), "decoding").__enter__())
        waiter.start()
        waiter.join(1.5)
        assert "Waiting for another process that is decoding" in capsys.readouterr().out
    waiter.join()


def test_a_large_onnx_model_keeps_its_weights_beside_it(alkit, taught, monkeypatch):
    monkeypatch.setattr("alkit.inference.onnx_export.ONE_FILE_UP_TO", 10)
    for _ in range(2):
        assert "agrees" in alkit("export project --onnx out/model.onnx")
    assert sorted(path.name for path in Path("out").iterdir()) == ["model.onnx", "model.onnx.data"]


def test_a_run_json_with_only_its_format(alkit):
    write_text(Path("run/run.json"), '{"format": 1}')
    for command in ("report run", "export run --labels a.csv", f"fit {TINY} --out run"):
        assert "run.json is damaged" in alkit(command, status=2)
