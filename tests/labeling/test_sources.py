"""Projects whose pictures lie in tar shards, Parquet files, clips and buckets."""

import io
import json
import os
import shutil
import zipfile
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from clips import write_clip
from fastapi.testclient import TestClient
from helpers import OFFLINE, REPOSITORY, answer_file, labels_of, rows
from PIL import Image
from s3_server import serving
from shards import colour_of, png, webdataset, write_parquet

from alkit import Project
from alkit.data.inputs import FileInputs
from alkit.data.other_outliers import with_outliers_from
from alkit.data.source import Source, Subset
from alkit.labeling.web.server import make_app

NAMES, COUNT = ["red", "green", "blue"], 18


@pytest.fixture(scope="module")
def s3():
    with serving() as server:
        yield server


def colour_in(content):
    return NAMES[np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).mean((0, 1)).argmax()]


def in_tar(_):
    webdataset("images/shard-0.tar", range(9), cls=colour_of)
    webdataset("images/shard-1.tar", range(9, COUNT), cls=colour_of)
    return "images"


def in_parquet(_):
    labels = {"label": list(map(colour_of, range(COUNT)))}
    return str(write_parquet("images/all.parquet", map(png, range(COUNT)), labels))


def in_clips(_):
    for number in range(9):
        clip = f"images/{colour_of(number)}/{number}.mp4"
        write_clip(clip, 11, first=20 * number, colour=lambda frame: colour_of(frame // 20))
    return "images"


def in_bucket(request):
    (server := request.getfixturevalue("s3")).reset()
    for number in range(COUNT):
        server.put(f"images/{colour_of(number)}/{number}.png", png(number))
    return "s3://pictures/images"


def page_of(project):
    """The routes alone, without the process that trains."""
    return TestClient(make_app(project, 12), base_url="http://127.0.0.1")


def start(images, **more):
    return Project.create("project", images, NAMES, options=OFFLINE.split(), **more)


def answer_all(project):
    with project.read() as db:
        paths = [image.path for image in db.images()]
    project.teach(answer_file({path: colour_in(project.locate(path).read_bytes()) for path in paths}))


def sorted_copies(folder):
    """The content of each copy in class folders, which must all be right."""
    copies = {file: file.read_bytes() for file in Path(folder).rglob("*.png")}
    assert all(colour_in(content) == file.parent.name for file, content in copies.items())
    return list(copies.values())


@pytest.mark.parametrize("store", [in_tar, in_parquet, in_clips, in_bucket])
def test_from_init_through_the_page_to_export_predict_and_fit(alkit, request, store):
    images = store(request)
    said = alkit(f"init project --images {images} --classes red,green,blue --bursts false {OFFLINE}")
    assert f"{COUNT} images" in said
    project = Project("project")
    page = page_of(project)
    for pick in project.query(14):
        shown = page.get(f"/image/{pick.id}").raise_for_status().content
        page.post("/api/answers", json={"images": [pick.id], "label": colour_in(shown)}).raise_for_status()

    alkit("export project --folders labeled --dataset set --val 0")
    assert len(sorted_copies("labeled")) == 14 and sorted(sorted_copies("set")) == sorted(sorted_copies("labeled"))
    alkit(f"predict project {images} --folders predicted")
    assert len(sorted_copies("predicted")) == COUNT
    assert [row["source"] for row in rows("predictions.csv")].count("model") == COUNT - 14
    if store is not in_clips:
        assert set(sorted_copies("predicted")) == set(map(png, range(COUNT)))

    data = f"--data folder --data.root {images} --data.inliers all --data.initial_per_class 1 --data.test_share 0.34"
    alkit(f"fit {data} {OFFLINE} --model.frozen true --strategy inlier_herding --rounds 1 --budget 3 --out run")
    assert float(rows("run/metrics.csv")[-1]["accuracy"]) > 0.6  # Chance is a third.
    alkit("export run --folders bought")
    assert len(sorted_copies("bought")) == 6


def test_a_picture_keeps_its_label_wherever_it_moves(alkit, s3):
    Path("images").mkdir()
    for number in range(6):
        Path(f"images/{number}.png").write_bytes(png(number))
    answer_all(project := start("images"))

    def check(path):
        assert labels_of(project) == {path.format(number): colour_of(number) for number in range(6)}
        assert project.status(assess=False)["images"] == 6

    shutil.rmtree("images")
    webdataset("images/a.tar", range(6))
    project.scan()
    check("a.tar#{:03}.png")
    alkit("update project --images", write_parquet("b.parquet", map(png, range(6))))
    check("b.parquet#row={}")
    for number in range(6):
        s3.put(f"moved/{number}.png", png(number))
    s3.put("other/9.png", png(9))
    assert "holds none of the project's images" in alkit("update project --images s3://pictures/other", status=2)
    assert "images in s3://pictures/moved;" in alkit("update project --images s3://pictures/moved")
    check("{}.png")
    alkit("update project --images images")
    check("a.tar#{:03}.png")


def test_a_project_that_moves_with_its_shard_follows_it():
    webdataset("old/a.tar", range(3))
    Project.create("old/project", "old/a.tar", NAMES, options=OFFLINE.split())
    shutil.copytree("old", "new")
    assert Project("new/project").root == Path("new/a.tar").resolve()


def test_a_damaged_shard_is_named_and_its_labels_wait(alkit):
    answer_all(project := start(in_tar(None)))
    whole, labels = Path("images/shard-1.tar").read_bytes(), labels_of(project)
    os.truncate("images/shard-1.tar", len(whole) // 4)
    write_parquet("images/embeddings.parquet", [], {"vector": []})
    said = alkit("status project --quick")
    assert "shard-1.tar" in said and "embeddings" not in said
    assert "shard-1.tar" in alkit("status project --quick") and labels_of(project) == labels
    assert "are gone and were not copied" in alkit("export project --folders some")
    assert 9 < len(sorted_copies("some")) < COUNT
    Path("images/shard-1.tar").write_bytes(whole)
    assert "shard-1.tar" not in alkit("status project --quick")
    alkit("export project --folders all")
    assert len(sorted_copies("all")) == COUNT


def test_a_part_that_has_changed_is_neither_shown_nor_answered():
    write_parquet("images/a.parquet", map(png, [0, 1]))
    project = start("images")
    with project.read() as db:
        kept, swapped = (image.id for image in db.images())
    page = page_of(project)
    write_parquet("images/a.parquet", map(png, [0, 5, 6]))
    assert [page.get(f"/image/{image}").status_code for image in (kept, swapped)] == [200, 404]
    replies = [page.post("/api/answers", json={"images": [image], "label": "red"}) for image in (kept, swapped)]
    assert [reply.is_success for reply in replies] == [True, False]


def test_a_releases_project_takes_up_a_tar_in_its_folder(alkit):
    shutil.copytree(REPOSITORY / "tests" / "format2", "old")
    project = Project("old/project")
    labels, count = labels_of(project), project.status(assess=False)["images"]
    webdataset(project.root / "more.tar", range(100, 103))
    (project.root / "broken.mp4").write_bytes(b"not a clip")
    assert "broken.mp4" in alkit("status old/project --quick")
    assert labels_of(project) == labels and project.status(assess=False)["images"] == count + 3


def test_label_studio_and_cvat_get_files(alkit):
    project = start(in_parquet(None))
    assert "document root" in alkit("query project --budget 4 --output tasks.json")
    tasks = [task["data"] for task in json.loads(Path("tasks.json").read_text())]
    served = [Path(unquote(task["image"].partition("?d=")[2])).read_bytes() for task in tasks]
    assert served == [png(int(task["alkit_id"].partition("row=")[2])) for task in tasks]
    alkit("query project --output batch.zip")
    with zipfile.ZipFile("batch.zip") as batch, zipfile.ZipFile("answers.zip", "w") as answers:
        assert [batch.read(name) for name in batch.namelist() if name.endswith(".png")] == served
        for name in batch.namelist():
            answers.writestr(f"{colour_in(batch.read(name))}/{name}", b"")
    alkit("teach project answers.zip")
    assert labels_of(project) == {task["alkit_id"]: colour_in(shown) for task, shown in zip(tasks, served)}


def test_an_audit_and_a_search_take_parts_from_outside():
    answer_all(project := start(in_tar(None)))
    webdataset("card/a.tar", [30, 33])
    write_clip("card/b.mp4", 11, colour=lambda _: "red")
    hits = project.search(like="card/b.mp4#t=1.0", top=3, include_labeled=True)
    assert {labels_of(project)[hit.path] for hit in hits} == {"red"}
    picks = project.audit(4, images="card")
    project.teach(answer_file({pick.path: "red" for pick in picks}))
    assert [row.source for row in project.predict("card")] == ["answer"] * 4
    shutil.rmtree("card")
    assert [colour_in(project.locate(pick.path).read_bytes()) for pick in picks] == ["red"] * 4
    assert project.audits()[0]["classes"]["red"]["count"]["estimate"] == 4


def test_class_folders_in_a_bucket_or_of_clips_give_labels(alkit, request):
    images = in_bucket(request)
    project = start(images, labels=images)
    assert labels_of(project) == {f"{colour_of(number)}/{number}.png": colour_of(number) for number in range(COUNT)}
    write_clip("sorted/red/a.mp4", 11, colour=lambda _: "red")
    alkit("teach project sorted")
    frames = [item for item in project.labeled_items() if item.path.endswith(("-a-t0.0.png", "-a-t1.0.png"))]
    assert [(item.label, colour_in(item.file.read_bytes())) for item in frames] == [("red", "red")] * 2


def test_outliers_come_from_a_folder_of_shards(capsys):
    webdataset("others/a.tar", range(2))
    source = Source(["red"], Subset(FileInputs(Path("others"), ["a.tar#000.png"], 8), [0], ["own"]))
    assert list(with_outliers_from(source, ["others"], 0.2).train.ids)[1:] == [
        f"outliers1/a.tar#00{number}.png" for number in range(2)
    ]
    Path("others/b.png").write_bytes(png(3))
    assert list(with_outliers_from(source, ["others"], 0.2).train.ids) == ["own", "outliers1/b.png"]
    assert "and not a.tar" in capsys.readouterr().err


@pytest.mark.parametrize("clips", [1, 4])
def test_a_clip_of_outliers_is_not_both_trained_and_tested_on(clips):
    for number in range(clips):
        write_clip(f"others/{number}.mp4", 31, first=31 * number)
    own = Subset(FileInputs(Path("others"), ["0.mp4#t=0.0"], 8), np.array([0]), ["own"])
    source = with_outliers_from(Source(["red"], own, own), ["others"], 0.25)
    trained, tested = ({name.partition("#")[0] for name in part.ids[1:]} for part in (source.train, source.test))
    assert not trained & tested and (len(trained), len(tested)) == {1: (1, 0), 4: (3, 1)}[clips]


def test_nothing_is_written_to_a_folder_that_is_named_after_a_bucket(alkit):
    webdataset("images/a.tar", range(3), cls=colour_of)
    start("images", labels="images")
    for command in (
        "predict project images --output",
        "export project --labels",
        "export project --folders",
        "export project --dataset",
        "init --images images --classes red",
    ):
        assert "cannot write s3://pictures/out." in alkit(command, "s3://pictures/out", status=2)
    assert not Path("s3:").exists()
