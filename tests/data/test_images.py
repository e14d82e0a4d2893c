"""Image files as people really have them."""

import os
import shutil
import struct
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import COLOURS, OFFLINE, QUICK, answer_file, colour_folders, picture, rows
from PIL import Image, ImageOps, PngImagePlugin

from alkit import AlkitError, Project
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
    paths, decoded, read = list_images(root), [], FileInputs.read_as
    expected = FileInputs(root, paths, 8).read(8)

    def counted(self, *args):
        decoded.extend(self.paths)
        if len(decoded) == 12 and not Path("once").exists():
            Path("once").touch()
            raise KeyboardInterrupt
        return read(self, *args)

    def decode():
        decoded.clear()
        return store.decode(FileInputs(root, paths, 8), 8, "bilinear").content.numpy().copy()

    monkeypatch.setattr(store, "_CHUNK_BYTES", 4 * 8 * 8 * 3)
    monkeypatch.setattr(FileInputs, "read_as", counted)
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


def ramp(low, high, dtype):
    return np.linspace(low, high, 256).reshape(16, 16).astype(dtype)


def shown(name, **options):
    return np.asarray(open_image(Path(name), **options)).astype(int)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        *[(0, 2**bits - 1, "uint16") for bits in (8, 10, 12, 14)],
        *[(0, 255, "int32"), (-1000, 1000, "int32"), (-500, 500, "int16"), (0, 10**6, "uint32")],
        *[(-30, -5, "float32"), (0, 1, "float32"), (0, 1e-4, "float32"), (270, 310, "float64")],
    ],
)
@pytest.mark.parametrize("bands", [1, 3, 5])
def test_a_ramp_of_any_depth_is_a_ramp(low, high, dtype, bands):
    values = np.stack([ramp(low, high, dtype)] * bands, -1).squeeze()
    if values.dtype.kind == "f":
        values[0, 0] = np.finfo(np.float32).max if low else np.nan  # No data.
    tifffile.imwrite("a.tif", values, photometric="rgb" if bands == 3 else "minisblack", planarconfig="contig")
    assert np.abs(shown("a.tif") - ramp(0, 255, int)[..., None]).max() <= 2


def test_a_12_bit_colour_png_and_a_range_of_ones_own():
    import imagecodecs

    Path("a.png").write_bytes(imagecodecs.png_encode(np.stack([ramp(0, 4095, "uint16")] * 3, -1)))
    assert len(np.unique(shown("a.png"))) == 256
    assert shown("a.png", value_range=(0, 8190)).max() == 128


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_also_beside_a_broken_tag(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture("a.jpg", (99, 99, 99), 0, size=(24, 12), exif=exif)
    tags = struct.pack("<HHII", 274, 3, 1, orientation) + struct.pack("<HHII", 282, 2, 2, ord("9"))
    picture("b.jpg", (99, 99, 99), 0, size=(24, 12), exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    expected = np.asarray(ImageOps.exif_transpose(Image.open("a.jpg")))
    assert np.array_equal(shown("a.jpg"), expected) and np.array_equal(shown("b.jpg"), expected)


def test_odd_files_are_read_or_named(alkit):
    import pillow_heif

    for name in ("a.avif", "b.jp2", "whole.jpg", "#recycle/old.png", "@Recycle/old.png"):
        picture(f"images/{name}", (200, 0, 0), len(name), size=(64, 64))
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), "red")).save("images/phone.heic")
    text = PngImagePlugin.PngInfo()
    text.add_text("History", "x" * 2_000_000, zip=True)
    picture("images/edited.png", (9, 9, 9), 0, pnginfo=text)
    picture("images/stack.tif", (9, 9, 9), 0, save_all=True, append_images=[Image.new("RGB", (12, 12))] * 2)
    whole = Path("images/whole.jpg").read_bytes()
    for name, content in {"open.jpg": whole[:-2], "half.jpg": whole[:-200], "scan.dcm": bytes(200)}.items():
        Path("images", name).write_bytes(content)
    os.mkfifo("images/pipe.png")
    alkit(f"init project --images images --classes a {OFFLINE}")
    status = Project("project").status()
    assert status["images"] == 7 and sorted(status["unusable"]) == ["half.jpg", "pipe.png", "scan.dcm"]
    assert "DICOM" in status["unusable"]["scan.dcm"] and "3 pages" in status["notes"]["stack.tif"]
    assert np.array_equal(shown("images/open.jpg"), shown("images/whole.jpg"))


def test_an_unreadable_folder_is_named_and_skipped(monkeypatch, capsys):
    picture("images/a.png", (9, 9, 9), 0)
    Path("images/lost+found").mkdir()

    def scandir(folder, real=os.scandir):
        if "lost" in str(folder):
            raise PermissionError
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    assert list_images(Path("images")) == ["a.png"] and "lost+found" in capsys.readouterr().err


def test_an_ascii_locale_is_named(project):
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([sys.executable, "-m", "alkit", "status", "project"], env=env, capture_output=True, text=True)
    assert done.returncode == 2 and "locale" in done.stderr and not project.status()["unusable"]


@pytest.mark.parametrize("aspect", ["pad", "squash"])
def test_a_subject_at_the_edge_of_a_wide_picture(alkit, aspect):
    import onnxruntime

    truth = {f"{number}.png": ("red", "green")[number % 2] for number in range(12)}
    for number, (name, colour) in enumerate(truth.items()):
        picture(Path("images", name), COLOURS["grey"], number, size=(64, 16))
        image = Image.open(Path("images", name)).copy()
        image.paste(COLOURS[colour], (0, 0, 16, 16))
        image.save(Path("images", name))
    alkit(f"init project --images images --labels {answer_file(dict(list(truth.items())[:6]))} {OFFLINE}")
    alkit("update project --model.aspect null")
    assert "75 % of a typical one is cut off" in alkit("predict project images")
    alkit(f"update project --model.aspect {aspect}")
    assert "cut off" not in alkit("predict project images")
    assert {row["path"]: row["class"] for row in rows("predictions.csv")} == truth
    if aspect == "pad":
        alkit("export project --onnx model.onnx")
        assert onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map["aspect"] == '"pad"'


def layout(**folders):
    for number, (folder, classes) in enumerate(folders.items()):
        for name in classes.split():
            for index in range(3):
                picture(Path("data", folder, name, f"{index}.png"), (9, 9, 9), [number, index, *name.encode()])


@pytest.mark.parametrize(
    ("folders", "classes", "tested"),
    [
        ({"Train": "a b", "Test": "a b"}, "a b", "Test"),
        ({"training_set": "a b", "validation": "a b"}, "a b", "validation"),
        ({"seg_train": "a b unlabeled", "test": ".", "valid": "a b"}, "a b", "valid"),
        ({"train": "b c", "test": "a b c"}, "b c a", "test"),
        ({"bus": ".", "train": ".", "test": "."}, "bus test train", None),
    ],
)
def test_layouts_of_class_folders(folders, classes, tested):
    layout(**folders)
    source = Folder(root="data", inliers=classes.split()[:2]).load()
    assert source.classes == classes.split()
    assert (source.test and {image.partition("/")[0] for image in source.test.ids}) == (tested and {tested})


def test_leaks_and_contradictions_are_left_out_but_an_old_run_keeps_its_data(capsys):
    layout(train="a b", test="a b")
    shutil.copy("data/train/a/0.png", "data/test/a/copy.png")
    shutil.copy("data/train/a/1.png", "data/train/b/copy.png")
    data = Folder(root="data")
    source, printed = data.load(), capsys.readouterr().err
    assert (len(source.train.ids), len(source.test.ids)) == (5, 6)
    assert "a/1.png = b/copy.png" in printed and "1 of the 7 images" in printed
    data.edition = 1
    assert (len(data.load().train.ids), len(data.load().test.ids)) == (6, 7)
