"""The script behind `make gpu-check`. CI runs the whole of it in miniature."""

import runpy
from pathlib import Path

from helpers import REPOSITORY


def test_a_part_that_fails_or_hangs_stops_no_other():
    check = runpy.run_path(str(REPOSITORY / "benchmarks" / "gpu_check.py"))["check"]
    parts = [
        ("crash", 30, ["-c", "raise RuntimeError('no kernel image')"]),
        ("hang", 2, ["-c", "import time; print('so far'); time.sleep(100)"]),
        ("fine", 30, ["-c", "print('1.0 ms')"]),
    ]
    assert not check(parts, "a card", Path("out")) and check(parts[2:], "a card", Path("other"))
    report = Path("out/report.md").read_text()
    for text in (
        "crash: FAILED with status 1",
        "no kernel image",
        "stopped after 2 s",
        "so far",
        "fine: passed",
        "1.0 ms",
    ):
        assert text in report
