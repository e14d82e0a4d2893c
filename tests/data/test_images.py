"""Image files as people really have them."""

import os
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, colour_folders, picture, rows
from PIL import Image

from alkit import AlkitError
from alkit.data import images, store
from alkit.data.folders import list_images
from alkit.data.images import open_image
from alkit.data.inputs import FileInputs
from alkit.datamodules.folder import Folder


def test_an_orientation_6_jpeg_loads_upright():
    sideways = Image.new("RGB", (40, 20))
    sideways.paste("white", (0, 0, 20, 20))
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways.save("a.jpg", exif=exif)
    upright = np.asarray(open_image(Path("a.jpg")))
    assert upright.shape == (40, 20, 3) and upright[:15].min() > 240 and upright[25:].max() < 15


@pytest.mark.parametrize("name", ["ramp.png", "ramp.tif"])
def test_a_16_bit_ramp_stays_a_ramp(name):
    Image.fromarray(np.tile(np.arange(256, dtype=np.uint16) * 257, (4, 1))).save(name)
    assert np.asarray(open_image(Path(name)))[0, :, 0].tolist() == list(range(256))


def test_all_modes_formats_and_sizes_load():
    kinds = [("CMYK", "a.JPG", "JPEG"), ("P", "b.png", "PNG"), ("RGBA", "c.png", "PNG"), ("RGB", "d.webp", "WEBP")]
    kinds += [("RGB", "e.tiff", "TIFF"), ("RGB", "f.JPEG", "PNG"), ("P", "g.gif", "GIF")]
    for number, (mode, name, kind) in enumerate(kinds):
        Image.new("RGB", (9 + 20 * number, 30), (255, 0, 0)).convert(mode).save(name, kind)
    Image.new("RGBA", (5, 5), (0, 0, 0, 0)).save("h.png")
    pixels = FileInputs(Path(), list_images(Path()), 8).read(8)
    assert pixels.shape == (8, 8, 8, 3) and np.abs(pixels[:7] - np.array([255, 0, 0])).max() < 8
    assert pixels[7].min() == 255


def test_junk_in_class_folders_changes_nothing(alkit, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 5000)
    root = colour_folders("data")
    clean = Folder(root="data").load()
    picture("whole.jpg", (9, 9, 9), 0, size=(64, 64))
    broken = {"empty.jpg": b"", "half.jpg": Path("whole.jpg").read_bytes()[:900], "page.jpg": b"<html>404</html>"}
    for name, content in (broken | {"._a.jpg": b"x", "Thumbs.db": b"x"}).items():
        (root / "red" / name).write_bytes(content)
    picture(root / "red" / "huge.png", (9, 9, 9), 0, size=(80, 80))
    picture(root / ".ipynb_checkpoints" / "a.png", (9, 9, 9), 0)
    shutil.copy(root / "blue" / "0.png", root / "blue" / "copy.png")
    (root / "aaa_empty").mkdir()
    (root / "red" / "loop").symlink_to(root.resolve())
    (root / "red" / "above").symlink_to(Path.cwd())
    (root / "red" / "self").symlink_to("self")

    messy = Folder(root="data").load()
    assert messy.classes == clean.classes and messy.train.ids == clean.train.ids
    printed = alkit(f"fit --data folder --data.root data --data.inliers '[red, blue]' {QUICK} --budget 99 --out run")
    assert all(f"red/{name}" in printed for name in [*broken, "huge.png"])
    assert {row["id"] for row in rows("run/labels.csv")} < set(clean.train.ids)


@pytest.mark.parametrize("held_out", ["test", "val"])
def test_a_folder_with_its_own_test_set(alkit, held_out):
    colour_folders("data/train")
    colour_folders(f"data/{held_out}", per_class=3, seed=1)
    picture("data/train/red/=1+1 é.png", (220, 30, 30), 77)
    alkit("fit --data folder --data.root data --data.inliers [red,blue] --strategy random --rounds 1 --out run")
    assert {"id": "train/red/=1+1 é.png", "label": "red"}.items() <= next(
        r for r in rows("run/labels.csv") if "=" in r["id"]
    ).items()
    alkit(f"predict run data/{held_out} --output out.csv")
    assert all(row["class"] == row["path"].split("/")[0] for row in rows("out.csv") if row["path"][0] in "rb")
    alkit("export run --folders sorted --labels out.csv")
    assert len(rows("out.csv")) == len(list(Path("sorted").rglob("*.png"))) == 41


def test_the_store_resumes_repairs_and_follows_its_files(monkeypatch):
    root = colour_folders("data", per_class=5)
    paths, decoded, read = list_images(root), [], FileInputs.read
    expected = FileInputs(root, paths, 8).read(8)

    def counted(self, side, resample):
        decoded.extend(self.paths)
        if len(decoded) == 12 and not Path("once").exists():
            Path("once").touch()
            raise KeyboardInterrupt
        return read(self, side, resample)

    def decode():
        decoded.clear()
        return store.decode(FileInputs(root, paths, 8), 8, "bilinear").content.numpy().copy()

    monkeypatch.setattr(store, "_CHUNK_BYTES", 4 * 8 * 8 * 3)
    monkeypatch.setattr(FileInputs, "read", counted)
    with pytest.raises(KeyboardInterrupt):
        decode()
    assert np.array_equal(decode(), expected) and decoded == paths[8:]
    assert np.array_equal(decode(), expected) and not decoded
    os.truncate(next(Path("cache/images").glob("*.u8")), 1000)
    assert np.array_equal(decode(), expected) and decoded == paths[5:]
    picture(root / paths[0], (0, 0, 0), 0)
    assert decode()[0].max() < 30

    picture(root / paths[0], (9, 9, 9), 1)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(100))
    with pytest.raises(AlkitError, match="ALKIT_CACHE"):
        decode()
    assert not decoded
