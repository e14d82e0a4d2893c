"""Large and hostile files of answers, and each stated limit from both sides, under a cap on memory and time."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from PIL import Image

MB, MEMORY, SECONDS = 1 << 20, 3 << 30, 120
ROW = "path,label\n0.png,red\n"


def alkit(*args):
    """The exit status, seconds, peak gigabytes and last output of a command."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen([sys.executable, "-m", "alkit", *args], stdout=log, stderr=log, preexec_fn=cap)
        _, status, usage = os.wait4(child.pid, 0)
        log.seek(0)
        return os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss / 1e6, log.read()


def text(head, line, size, tail=""):
    """Writes a file of exactly this size, without ever holding it."""

    def write(path):
        count, rest = divmod(size - len(head) - len(tail), len(line))
        with path.open("w") as file:
            file.write(head)
            file.writelines(line for _ in range(count))
            file.write("\n" * rest + tail)

    return write


def archive(size):
    def write(path):
        text('<annotations><image name="0.png"><tag label="red"/></image>', "<a/>" * 256, size, "</annotations>")(
            Path("x")
        )
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
            file.write("x", "annotations.xml")

    return write


def whole(content):
    return lambda path: path.write_text(content)


def task(size):
    return whole("[" + json.dumps({"path": "0.png", "label": "red", "x": "x" * (size - 42)}) + "]")


def classes(count):
    frames = "".join(f'<tag label="c{number}"/>' for number in range(count - 2))
    return whole(f'<annotations><image name="0.png">{frames}</image></annotations>')


def show(name, taken, seconds, peak, fault=""):
    print(f"{name:<26}{'taken' if taken else 'refused':<9}{seconds:5.1f} s {peak:5.2f} GB {fault}")


NOTES = "path,label,note\n", "0.png,red," + "x" * 100_000 + "\n"
CASES = {  # The file, and whether it is to be taken.
    "CSV, 50 MB of short rows": (text(ROW, "0.png,red\n", 50 * MB), True),
    "CSV, 5,000 columns": (text("path,label" + ",c" * 5000 + "\n", "0.png,red\n", 229_000), True),
    "JSON, 50 MB": (
        text("[", '{"data":{"alkit_id":"0.png"},"annotations":[{"was_cancelled":true}]},', 50 * MB, "{}]"),
        True,
    ),
    "XML, 50 MB": (
        text("<annotations>", '<image name="0.png"><tag label="red"/></image>', 50 * MB, "</annotations>"),
        True,
    ),
    "file of 512 MB": (text(*NOTES, 512 * MB), True),
    "one byte more": (text(*NOTES, 512 * MB + 1), False),
    "line of 1,048,576": (whole(ROW + "," * MB), True),
    "one character more": (whole(ROW + "," * (MB + 1)), False),
    "task of 4 MB": (task(4 * MB), True),
    "a larger task": (task(4 * MB + 1), False),
    "ZIP of 8 MB unpacked": (archive(8 * MB), True),
    "one byte more unpacked": (archive(8 * MB + 1), False),
    "ZIP of 150 MB unpacked": (archive(150 * MB), False),
    "10,000 classes": (classes(10_000), True),
    "one class more": (classes(10_001), False),
    "name of 200": (whole("path,label\n0.png," + "n" * 200), True),
    "a longer name": (whole("path,label\n0.png," + "n" * 201), False),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.mkdir("images")
        Image.new("RGB", (8, 8)).save("images/0.png")
        start = [sys.executable, "-m", "alkit", "init", "p", "--images", "images", "--classes", "red,green"]
        subprocess.run(start, check=True)
        fresh, wrong = Path("p/project.db").read_bytes(), 0
        for name, (write, taken) in CASES.items():
            write(Path("file"))
            Path("p/project.db").write_bytes(fresh)
            status, seconds, peak, printed = alkit("teach", "p", "file", "--new-classes")
            right = status == (0 if taken else 2) and (taken or "limit" in printed)
            wrong += not right
            show(name, status == 0, seconds, peak, "" if right else printed)
        for extra in (0, 1):
            Image.new("1", (10_000, 8000 + extra)).save("images/large.png")
            _, seconds, peak, printed = alkit("status", "p", "--quick")
            wrong += ("limit" in printed) != extra
            show(f"{10_000 * (8000 + extra):,} pixels", "limit" not in printed, seconds, peak)
    sys.exit(wrong)
