"""Files of answers: CSV as people save it, Label Studio and CVAT."""

import csv
import io
import json
import random
import unicodedata
import zipfile
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from helpers import ODD_NAMES, answer_file

from alkit import AlkitError
from alkit.io.tables import read_csv, write_csv
from alkit.labeling.answers import match
from alkit.labeling.database import Image
from alkit.labeling.formats.reading import read_entries

CLASSES = ["red", "Grün", "=blue", "1"]


def read(file, paths=ODD_NAMES):
    images = [Image(number, path, f"digest {number}", "", "") for number, path in enumerate(paths)]
    answers, disagreements = match(read_entries(Path(file)), images, CLASSES, Path("/data/pool"))
    return {image.path: label for image, label in answers.items()}, disagreements


def names(rng):
    return sorted({"".join(rng.choices("aé=+-@' ,;\"#%|", k=rng.randint(1, 6))).strip() + ".jpg" for _ in range(8)})


@pytest.mark.parametrize("seed", range(100))
def test_a_csv_file_reads_the_same_however_it_was_saved(seed):
    rng = random.Random(seed)
    expected = {f"d/{name}": rng.choice([*CLASSES, "outlier", "skip"]) for name in names(rng)}
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    spell = rng.choice([str, "./{}".format, "/data/pool/{}".format, lambda path: path.replace("/", "\\")])
    form = "NFC" if encoding == "cp1252" else rng.choice(["NFC", "NFD"])
    table = [["Path ", "note", "LABEL"]] + [
        [spell(path), "x", rng.choice([str, str.upper])(label)] for path, label in expected.items()
    ]
    order, text = rng.sample(range(3), 3), io.StringIO()
    writer = csv.writer(
        text, delimiter=rng.choice(",;\t"), lineterminator=rng.choice(["\n", "\r\n", "\r"]), quoting=rng.choice([0, 1])
    )
    writer.writerows(
        rng.choice([[], [["My labels"], []]]) + [[row[n] for n in order] for row in table] + [["", "", ""]]
    )
    Path("a.csv").write_bytes(unicodedata.normalize(form, text.getvalue()).encode(encoding))
    assert read("a.csv", list(expected)) == (expected, [])


@pytest.mark.parametrize("seed", range(30))
def test_written_cells_are_no_formulas_and_read_back(seed):
    cells = names(random.Random(seed))
    write_csv(Path("a.csv"), ["id"], ([cell] for cell in cells))
    with open("a.csv", encoding="utf-8-sig") as file:
        assert not any(row[0][0] in "=+-@" for row in csv.reader(file))
    assert [row["id"] for _, row in read_csv(Path("a.csv"), ["id"])] == cells


def annotation(*choices, **fields):
    return {"result": [{"from_name": "label", "type": "choices", "value": {"choices": list(choices)}}], **fields}


@pytest.mark.parametrize("seed", range(60))
def test_a_damaged_file_gives_answers_or_a_message(seed):
    rng = random.Random(seed)
    whole = [
        "path,label\na/x.jpg,red\nb/x.jpg,outlier\n",
        json.dumps([{"id": 1, "data": {"alkit_id": "a/x.jpg"}, "annotations": [annotation("red")]}]),
        '<annotations><image id="0" name="a/x.jpg"><tag label="red"/></image></annotations>',
    ][seed % 3].encode()
    cut = rng.randrange(len(whole))
    Path("a").write_bytes(whole[:cut] + rng.choice([b"", rng.randbytes(2) + whole[cut + 2 :]]))
    try:
        assert read("a")[0].items() <= {"a/x.jpg": "red", "b/x.jpg": "outlier"}.items()
    except AlkitError as error:
        assert str(error)


def test_label_studio_json():
    other = {"from_name": "quality", "type": "choices", "value": {"choices": ["blurry"]}}
    tasks = [
        {"data": {"alkit_id": "a/x.jpg"}, "annotations": [annotation("red"), annotation("1", was_cancelled=True)]},
        {"data": {"alkit_id": "b/x.jpg"}, "annotations": [annotation("red"), annotation("outlier")]},
        {
            "data": {"image": "/data/local-files/?d=pool/%C3%A9%20%2B%23%25.jpg"},
            "annotations": [annotation("outlier", was_cancelled=True)],
        },
        {
            "data": {"image": "/data/upload/7/1a2b3c4d-%3D1%2B1.jpg"},
            "annotations": [{"result": [other, *annotation("1")["result"]]}],
        },
        {"data": {"alkit_id": ODD_NAMES[4]}, "annotations": [{"result": []}], "predictions": [annotation("red"), 7]},
    ]
    Path("a.json").write_text(json.dumps(tasks))
    assert read("a.json") == ({"a/x.jpg": "red", "é +#%.jpg": "skip", "=1+1.jpg": "1"}, ["b/x.jpg: outlier or red"])
    Path("a.json").write_text(
        json.dumps([{"data": {"image": "/data/upload/7/1a2b3c4d-x.jpg"}, "annotations": [annotation("red")]}])
    )
    with pytest.raises(AlkitError, match=r"could be a/x\.jpg, b/x\.jpg"):
        read("a.json")


def test_label_studio_json_min_and_csv():
    several = {"choices": ["red", "1"]}
    records = [("a/x.jpg", "red"), ("a/x.jpg", "red"), ("b/x.jpg", several), ("=1+1.jpg", None)]
    Path("a.json").write_text(
        json.dumps([{"alkit_id": path, "id": 1} | ({"label": label} if label else {}) for path, label in records])
    )
    cells = [(path, 1, "a@example.com", json.dumps(label) if label == several else label) for path, label in records]
    write_csv(Path("a.csv"), ["alkit_id", "annotation_id", "annotator", "label"], cells)
    assert read("a.json") == read("a.csv") == ({"a/x.jpg": "red"}, ["b/x.jpg: 1 or red"])


def test_round_trips_through_both_tools(alkit, project, truth):
    alkit("query project --budget 99 --output tasks.json")
    alkit("query project --output cvat.zip")
    tasks = json.loads(Path("tasks.json").read_text())
    assert "/data/local-files/?d=images/%C3%A9%20%2B%23%25.jpg" in [task["data"]["image"] for task in tasks]
    assert '<Choice value="outlier"' in Path("tasks.config.xml").read_text()
    Path("export.json").write_text(json.dumps([task | {"annotations": [annotation("green")]} for task in tasks]))
    assert "60 new labels" in alkit("teach project export.json")

    truth_of = {Path("images", path).read_bytes(): label for path, label in truth.items()}
    with zipfile.ZipFile("cvat.zip") as archive, zipfile.ZipFile("export.zip", "w") as export:
        assert len({Path(name).stem for name in archive.namelist()}) == 60
        frames = [
            f'<image id="0" name={quoteattr(name)}><tag label="{truth_of[archive.read(name)]}"/></image>'
            for name in archive.namelist()
        ]
        export.writestr(
            "annotations.xml", f'<annotations>{"".join(frames)}<image id="1" name="untagged.jpg"/></annotations>'
        )
    alkit("teach project export.zip")
    assert {image.path: image.label for image in project.labels()} == truth


def test_cvat_names_below_another_folder_and_entities():
    Path("a.xml").write_text('<annotations><image id="0" name="pool/b/x.jpg"><tag label="red"/></image></annotations>')
    assert read("a.xml") == ({"b/x.jpg": "red"}, [])
    Path("a.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><annotations/>')
    with pytest.raises(AlkitError, match="DOCTYPE"):
        read("a.xml")


@pytest.mark.parametrize(
    ("typed", "meant"), [("0003.jpg", "0003.png"), ("B/X.JPG", "b/x.jpg"), ("old/0041.png", "0041.png")]
)
def test_an_unknown_file_gets_the_nearest_name(alkit, project, typed, meant):
    answers = answer_file({"0001.png": "red", typed: "red"})
    printed = alkit("teach project", answers, status=2)
    assert f"line 3: there is no image '{typed}'" in printed and f"Did you mean '{meant}'?" in printed
    assert not project.labels()


def test_an_export_without_answers_gets_a_warning(alkit, project):
    Path("export.json").write_text(json.dumps([{"alkit_id": "0001.png", "kind": "red"}]))
    assert "named 'label'" in alkit("teach project export.json")
