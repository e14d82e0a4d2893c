import math
from pathlib import Path

import numpy as np
import pytest
from helpers import SHORT, TINY, rows
from scipy import stats

from alkit.reporting.statistics import area, interval, labels_to_reach


def test_statistics():
    labels, accuracy = np.array([10.0, 20, 40]), np.array([0.5, 0.7, 0.8])
    assert area(labels[None], accuracy[None]) == pytest.approx([(10 * 0.6 + 20 * 0.75) / 30])
    assert [labels_to_reach(labels, accuracy, level) for level in (0.4, 0.75, 0.8)] == pytest.approx([10, 30, 40])
    assert math.isnan(labels_to_reach(labels, accuracy, 0.9))
    ours, theirs = np.array([3.0, 5, 4, 8]), np.array([1.0, 4, 4, 5])
    mean, half = interval(ours - theirs)
    assert (mean - half, mean + half) == pytest.approx(tuple(stats.ttest_rel(ours, theirs).confidence_interval()))


def test_compare_runs_skips_and_reports(alkit):
    compare = (
        f"compare --strategies random,vr_filter 'tbu {SHORT['tbu']}' --seeds 0-1 --out runs {TINY} --model.members 2"
    )
    assert "warning" not in alkit(compare)
    assert alkit(compare).count("already complete") == 6
    table = {row["strategy"]: row for row in rows("runs/report.csv")}
    final = {
        name: np.array([float(rows(f"runs/{name}-{seed}/metrics.csv")[-1]["accuracy"]) for seed in (0, 1)])
        for name in ("random", "vr_filter")
    }
    assert float(table["vr_filter"]["final"]) == pytest.approx(final["vr_filter"].mean(), abs=1e-5)
    assert float(table["vr_filter"]["final_gain"]) == pytest.approx(
        (final["vr_filter"] - final["random"]).mean(), abs=1e-5
    )
    page = Path("runs/report.html").read_text()
    assert all(part in page for part in ("t-SNE", "After round 1", "wrong pseudo-labels", "candidates: "))
    assert page.count("src=") == page.count('src="data:') > 10


def test_report_warns_of_runs_that_do_not_compare(alkit):
    alkit(f"fit {TINY} --strategy random --out a")
    alkit(f"fit {TINY} --strategy random --data.pool_size 50 --rounds 1 --out b")
    printed = alkit("report a b --output out")
    assert all(
        part in printed
        for part in ("differ in data.pool_size", "saw different data", "stops at round 1", "random (pool_size=50)")
    )
    info = Path("a/run.json")
    info.write_text(info.read_text().replace("alkit.named.strategies.random", "=<script>$x^$"))
    alkit("report a --output out")
    assert "<script>" not in Path("out/report.html").read_text() and rows("out/report.csv")[0]["strategy"].startswith(
        "'="
    )
    assert "no run" in alkit("report out", status=2)
