"""The user's own embeddings in a large project, and reading their files in blocks."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import COLOURS, answer_file, picture
from PIL import Image

from alkit import AlkitError, Project
from alkit.labeling.formats import embeddings
from alkit.labeling.formats.embeddings import embedding_blocks
from alkit.labeling.learning.own_features import add_features, stored_features
from alkit.labeling.learning.own_vectors import own_vectors


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setenv("ALKIT_LARGE", "10")
    monkeypatch.setattr(embeddings, "BLOCK", 16)
    monkeypatch.setattr("alkit.labeling.learning.own_vectors.BLOCK", 16)


def made_up(paths, width=4, seed=0):
    return dict(zip(paths, np.random.default_rng(seed).integers(1, 2000, (len(paths), width)).tolist()))


def saved(table, file="own.npz"):
    np.savez(file, paths=list(table), features=list(table.values()))
    return file


def kept(project):
    """Each picture's row by its path, as training and as `predict` get it."""
    vectors = own_vectors(project.database)
    with project.read() as db:
        pictures, stored = db.pictures_of(vectors.ids()), stored_features(db, project.path)
    rows = vectors.rows(vectors.ids()).tolist()
    assert stored.of([image.digest for image in pictures]).tolist() == rows
    return dict(zip((image.path for image in pictures), rows))


@pytest.mark.parametrize("form", ["by columns", "compressed", "parquet", "folder", "csv"])
def test_every_form_of_file_is_read_in_blocks(form, monkeypatch):
    paths, features = [f"{n}.png" for n in range(50)], np.arange(1, 151).reshape(50, 3) + 0.5
    if form == "by columns":
        np.savez(file := "own.npz", paths=np.array(paths, "S"), features=np.asfortranarray(features))
    elif form == "compressed":
        np.savez_compressed(file := "own.npz", paths=paths, features=features.astype(">f4"))
    elif form == "csv":
        pytest.importorskip("pyarrow")
        monkeypatch.setattr(embeddings, "CSV_BYTES", 300)
        lines = [f"{path},{a},{b},{c}\n" for path, (a, b, c) in zip(paths, features)]
        Path(file := "own.csv").write_text("path,a,b,c\n" + "".join(lines))
    else:
        parquet, file = pytest.importorskip("pyarrow.parquet"), "own.parquet"
        table = pytest.importorskip("pyarrow").table({"path": paths, "embedding": list(features)})
        (parquet.write_to_dataset if form == "folder" else parquet.write_table)(table, file)
    blocks = list(embedding_blocks(Path(file)))
    assert len(blocks) > 3 and [path for own, _ in blocks for path in own] == paths
    assert np.array_equal(np.concatenate([rows for _, rows in blocks]), features)


def test_further_features_are_taken_without_importing_torch(truth):
    project = Project.create("project", "images", ["red"], features=saved(first := made_up(truth)))
    picture("images/new.png", COLOURS["red"], 1000)
    code = "import sys; from alkit.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    file = saved(new := made_up(["new.png"], seed=1))
    subprocess.run([sys.executable, "-c", code, "update", "project", "--features", file], check=True)
    assert kept(project) == first | new


@pytest.mark.parametrize("large_from", ["10", "1000"])
def test_a_file_of_other_paths_is_refused_and_another_length_is_named(alkit, truth, monkeypatch, large_from):
    monkeypatch.setenv("ALKIT_LARGE", large_from)
    project = Project.create("project", "images", ["red"], features=saved(made_up(truth)))
    before, update = project.fingerprint(), "update project --features"
    assert "no row for any image" in alkit(update, saved(made_up(["elsewhere.png"])), status=2)
    assert "have 6 numbers" in alkit(update, saved(made_up(["0001.png"], 6)), status=2)
    assert project.fingerprint() == before
    assert "numbers" not in alkit(update, saved(made_up(["0001.png"])))
    assert "must replace all those of 4" in alkit(update, saved(made_up(truth, 6)))


def test_a_bad_cell_does_not_drop_its_column():
    pytest.importorskip("pyarrow")
    (file := Path("own.CSV")).write_text("path,kind,a,b\n1.png,7,0.5,1.5\n2.png,x,#N/A!,2.5\n3.png,8,1e-3,3.5\n")
    with pytest.raises(AlkitError, match="'#N/A!' among the numbers of its column 'a'"):
        list(embedding_blocks(file))


def test_new_and_changed_rows_are_appended_and_a_new_models_take_the_place_of_all(truth):
    table = made_up(truth)
    project = Project.create("project", "images", ["red"], features=saved(table))
    folder, fingerprints = own_vectors(project.database).folder, {project.fingerprint()}
    picture("images/new.png", COLOURS["red"], 999)
    shutil.copy("images/0001.png", "images/copy.png")
    table |= made_up(["new.png", "0000.png"], seed=1)
    for _ in range(2):  # The second time nothing is new.
        project.update(features=saved(table | {"copy.png": [1, 1, 1, 1]}))
        fingerprints.add(project.fingerprint())
        assert kept(project) == table and (folder / "features-4.float16").stat().st_size == 62 * 4 * 2
    project.update(features=saved(most := made_up(list(table)[5:], seed=2)))
    assert kept(project) == table | most and not folder.exists()
    with pytest.raises(AlkitError, match="no row for 5 image"):
        project.update(features=saved(made_up(most, 6)))
    project.update(features=saved(wider := made_up(table, 6)))
    assert kept(project) == wider and len(list(folder.parent.glob("*/features*"))) == 1
    assert len(fingerprints | {project.fingerprint()}) == 3


@pytest.mark.parametrize(
    ("last", "message"),
    [({"0054.png": [1, np.nan, 1, 1]}, r"row 59 \(0054.png"), ({"./0003.png": [1] * 4}, "more than one row for 0003")],
)
def test_a_fault_in_the_last_block_changes_nothing(truth, last, message):
    project = Project.create("project", "images", ["red"], features=saved(table := made_up(truth)))
    with pytest.raises(AlkitError, match=message):
        project.update(features=saved(made_up(truth, seed=1) | last))
    assert kept(project) == table and len(list(Path("project/vectors").glob("*/features*"))) == 1


def test_a_project_that_grows_large_keeps_its_features_and_its_models_record(truth, monkeypatch, capsys):
    monkeypatch.delenv("ALKIT_LARGE")
    labels, table = answer_file({"0000.png": "green"}), made_up(truth)
    project = Project.create("project", "images", labels=labels, features=saved(table))
    monkeypatch.setenv("ALKIT_LARGE", "10")
    before = project.fingerprint()
    assert kept(project) == table and project.fingerprint() == before
    Image.open("images/0005.png").save("images/0005.png", compress_level=0)  # Another file of the same picture.
    project.update(features=saved(changed := made_up(["0002.png"], seed=1)))
    assert kept(project) == table | changed and not list(Path("project/features").glob("*.npz"))
    shutil.rmtree("project/vectors")
    assert len(own_vectors(project.database).lacking()) == 60 and "Give it again" in capsys.readouterr().err
    project.update(features=saved(table))
    assert kept(project) == table


def test_the_row_of_an_audits_picture_waits_until_that_joins_the_project(truth):
    from alkit.io.files import file_digest

    project = Project.create("project", "images", ["red"], features=saved(table := made_up(truth)))
    picture("new.png", COLOURS["red"], 999)
    with project.read() as db:
        stored = stored_features(db, project.path)
    add_features(project.database, [file_digest(Path("new.png"))], np.float32([[1, 2, 3, 4]]), stored)
    Path("new.png").rename("images/new.png")
    project.update()
    assert kept(project) == table | {"new.png": [1, 2, 3, 4]}
