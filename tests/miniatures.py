"""Each public data set in its real layout, with a few random images."""

import gzip
import pickle
import re
import struct
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import savemat

from alkit.config.presets import presets
from alkit.datamodules.imagenet import ImageNet
from alkit.datamodules.tiny_imagenet import TinyImageNet


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def fashion_mnist(root):
    for part, count in {"train": 200, "t10k": 20}.items():
        images = struct.pack(">4i", 2051, count, 28, 28) + noise(count, 28, 28).tobytes()
        (root / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (root / f"{part}-labels-idx1-ubyte").write_bytes(
            struct.pack(">2i", 2049, count) + bytes(n % 10 for n in range(count))
        )


class _Python2(pickle._Pickler):
    """Writes bytes as Python 2 wrote its strings, as in the real files."""

    def save_bytes(self, value):
        self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value)

    dispatch = pickle._Pickler.dispatch | {bytes: save_bytes}


def _pickle(path, **content):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        _Python2(file, protocol=2).dump({key.encode(): value for key, value in content.items()})


def cifar10(root):
    folder = root / "cifar-10-batches-py"
    _pickle(folder / "batches.meta", label_names=[b"class%d" % n for n in range(10)])
    for name in ["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]:
        _pickle(folder / name, data=noise(10, 3072), labels=list(range(10)))


def cifar100(root):
    folder = root / "cifar-100-python"
    _pickle(folder / "meta", fine_label_names=[b"class%d" % n for n in range(100)], coarse_label_names=[b"x"] * 20)
    for name, count in {"train": 200, "test": 100}.items():
        _pickle(
            folder / name,
            data=noise(count, 3072),
            fine_labels=[n % 100 for n in range(count)],
            coarse_labels=[0] * count,
        )


def svhn(root):
    for part, count in {"train": 40, "test": 10}.items():
        savemat(
            root / f"{part}_32x32.mat",
            {"X": noise(32, 32, 3, count), "y": np.arange(count, dtype=np.uint8)[:, None] % 10 + 1},
        )


def _jpeg(path, size, mode="RGB", kind="JPEG"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(*size, 3)).convert(mode).save(path, kind)


def wnids(count, data):
    """Those that the data set's presets name, and made-up ones."""
    named = [
        wnid
        for name, path in presets().items()
        if name.endswith(f"/{data}")
        for wnid in re.findall(r"n\d{8}", path.read_text())
    ]
    real = dict.fromkeys([*{"imagenet": ImageNet, "tiny_imagenet": TinyImageNet}[data].default_inliers, *named])
    return [*real, *(f"n{n:08}" for n in range(count - len(real)))]


def tiny_imagenet(root):
    root, names = root / "tiny-imagenet-200", wnids(200, "tiny_imagenet")
    for number, wnid in enumerate(names):
        for index in range(2):
            _jpeg(root / "train" / wnid / "images" / f"{wnid}_{index}.JPEG", (64, 64), "L" if index else "RGB")
        (root / "train" / wnid / f"{wnid}_boxes.txt").write_text(f"{wnid}_0.JPEG\t0\t0\t63\t63\n")
        _jpeg(root / "val" / "images" / f"val_{number}.JPEG", (64, 64))
    (root / "wnids.txt").write_text("\n".join(reversed(names)))
    (root / "val" / "val_annotations.txt").write_text(
        "".join(f"val_{n}.JPEG\t{wnid}\t0\t0\t63\t63\n" for n, wnid in enumerate(names))
    )


def imagenet(root):
    for number, wnid in enumerate([*ImageNet.default_inliers, *(f"n0144{n:04}" for n in range(10))]):
        for index, (mode, kind) in enumerate([("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG")]):
            _jpeg(root / "train" / wnid / f"{wnid}_{index}.JPEG", (20 + number, 30), mode, kind)
        _jpeg(root / "val" / wnid / f"ILSVRC2012_val_{number:08}.JPEG", (30, 24))


def wide_imagenet(root):
    for wnid in wnids(400, "imagenet"):
        for part in ("train", "val"):
            _jpeg(root / part / wnid / f"{wnid}.JPEG", (8, 8))


def make(name):
    root = Path(name)
    root.mkdir()
    globals()[name](root)
    return root
