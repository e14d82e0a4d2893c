"""Build a project of millions of pictures with --pictures. Then time its commands and its page with --measure.

`large_pool.py` says how the pictures and their features are made. Measuring adds labels and pictures to the project,
and can be repeated. Memory is the peak of what a command's processes hold beyond mapped files.
"""

import argparse
import csv
import socket
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil
from large_pool import LABELS, LOOSE, Maker, build

from alkit import Project
from alkit.labeling.learning.own_vectors import own_vectors

ROUNDS, BATCH, ADDED, SEARCHES, COMPARED = 3, 100, 1000, 10, 256
ALKIT = [sys.executable, "-m", "alkit"]
ADDING = f"adding {ADDED:,} pictures, then query"


def held(process):
    """The gigabytes that a process and its children hold beyond mapped files."""
    total = 0
    with suppress(psutil.Error):
        for own in [process, *process.children(recursive=True)]:
            memory = own.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total / 1e9


def run(*args):
    """The seconds and peak gigabytes of a command."""
    start, peak = time.perf_counter(), 0.0
    with psutil.Popen([*ALKIT, *map(str, args)], stdout=subprocess.DEVNULL) as command:
        while command.poll() is None:
            peak = max(peak, held(command))
            time.sleep(0.05)
    if command.returncode:
        raise SystemExit(f"alkit {args[0]} failed.")
    return time.perf_counter() - start, peak


def measure_commands(maker, folder, costs):
    project, batch, answers = folder / "project", folder / "batch.csv", folder / "answers.csv"

    def query():
        return run("query", project, "--new", "--budget", BATCH, "--output", batch, "--overwrite")

    def teach():
        with batch.open(encoding="utf-8-sig") as file:
            return run("teach", project, maker.answer([row["path"] for row in csv.DictReader(file)], answers))

    costs["the first query"].append(query())
    for _ in range(ROUNDS):
        costs[f"teach, {BATCH} answers"].append(teach())
        costs["status --quick"].append(run("status", project, "--quick"))
        costs["query"].append(query())
        costs["search --like"].append(run("search", project, "--like", "00001.parquet#row=0"))
        teach()
        features = maker.bring(len(list(maker.images.glob("*.parquet"))) + 1, ADDED, folder / "added.npz")
        update, then = run("update", project, "--features", features), query()
        costs[f"update --features, {ADDED:,} new pictures"].append(update)
        costs[ADDING].append((update[0] + then[0], max(update[1], then[1])))


def measure_page(folder, costs):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)
    start, peak, state = time.perf_counter(), 0.0, None
    with psutil.Popen([*ALKIT, "label", folder / "project", f"--port={port}"], stdout=subprocess.DEVNULL) as server:
        try:
            while state is None or any(state["busy"].values()):
                if server.poll() is not None:
                    raise SystemExit("alkit label failed.")
                time.sleep(0.2)
                peak = max(peak, held(server))
                with suppress(httpx.TransportError):
                    state = client.get("/api/state").raise_for_status().json()
            costs["label, until its work is done"].append((time.perf_counter() - start, peak))
            for pick in state["picks"][:SEARCHES]:
                start = time.perf_counter()
                wanted = {"like": pick["id"], "paged": True}
                found = client.get("/api/browse", params=wanted).raise_for_status().json()["ids"]
                client.post("/api/cards", json={"images": found[:BATCH]}).raise_for_status()
                costs["a search by example in the page, with its cards"].append(
                    (time.perf_counter() - start, held(server))
                )
                assert found[0] == pick["id"], "A picture is most like itself."
        finally:
            server.terminate()


def measure(file, folder):
    costs = defaultdict(list)
    measure_commands(Maker(file, folder), folder, costs)
    measure_page(folder, costs)
    medians = report_costs(costs)
    print(f"Adding and querying takes {medians[ADDING] / medians['query']:.2f} times as long as a plain query.")


def measure_passes(folder):
    """The commands that go through all pictures. The audit stays open, so this comes last."""
    project = folder / "project"
    commands = {
        "status, with its assessment": ["status", project],
        "predict": ["predict", project, folder / "images", "--output", folder / "predictions.csv", "--overwrite"],
        "audit": ["audit", project, "--output", folder / "audit.csv", "--overwrite"],
        "search --class, after that pass": ["search", project, "--class", Project(project).classes[0]],
    }
    report_costs({name: [run(*command)] for name, command in commands.items()})


def report_costs(costs):
    """Also returns the median seconds."""
    print("| | Times | Median, s | Slowest, s | Memory, GB |\n|---|---|---|---|---|")
    medians = {}
    for name, own in costs.items():
        seconds, peaks = zip(*own)
        medians[name] = median(seconds)
        print(f"| {name} | {len(own)} | {medians[name]:.2f} | {max(seconds):.2f} | {max(peaks):.2f} |")
    return medians


def measure_recall(folder):
    """The more queries come together, the fewer cells each looks at. A query does not count as its own neighbour."""
    vectors = own_vectors(folder / "project" / "project.db")
    ids = np.random.default_rng(1).choice(vectors.ids(), 2048, replace=False)
    queries, start = vectors.rows(ids), time.perf_counter()
    true = vectors.nearest(queries[:COMPARED], 100, ids, exact=True).ids
    print(f"The exact search for {COMPARED} pictures takes {time.perf_counter() - start:.1f} s.")
    print("| Queries at once | Seconds | Found of the 10 nearest | Of the 100 nearest |\n|---|---|---|---|")
    for count in (1, 128, 2048):
        parts, start = np.split(queries[: max(count, COMPARED)], max(1, COMPARED // count)), time.perf_counter()
        found = np.concatenate([vectors.nearest(part, 100, ids).ids for part in parts])
        seconds = (time.perf_counter() - start) / len(parts)
        ten, hundred = (np.mean([np.isin(a[:k], b[:k]) for a, b in zip(true, found)]) for k in (10, 100))
        print(f"| {count:,} | {seconds:.2f} | {100 * ten:.1f} % | {100 * hundred:.1f} % |")


def report_disk(folder, pictures):
    parts = {"shards": "images/*", "database": "project/project.db", "features": "project/vectors/*/*.*"}
    for name, pattern in (parts | {"index": "project/vectors/*/index/*"}).items():
        size = sum(path.stat().st_size for path in folder.glob(pattern))
        print(f"{name}: {size / 1e9:.2f} GB, {size / pictures:.0f} bytes for each picture")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the file that features.py writes")
    parser.add_argument("folder", type=Path, help="for the pictures and the project: about 1.7 GB for each million")
    step = parser.add_mutually_exclusive_group(required=True)
    step.add_argument("--pictures", type=int, help="build a project of so many")
    step.add_argument("--measure", action="store_true", help="time the commands and the page")
    step.add_argument("--passes", action="store_true", help="time the commands that score all pictures")
    step.add_argument("--recall", action="store_true", help="compare the neighbour index with the exact search")
    options = parser.parse_args()
    if options.measure:
        measure(options.file, options.folder)
    elif options.passes:
        measure_passes(options.folder)
    elif options.recall:
        measure_recall(options.folder)
    elif options.pictures < LOOSE + LABELS or options.folder.exists():
        parser.error(f"Building takes a new folder, and at least {LOOSE + LABELS:,} pictures.")
    else:
        for name, cost in build(options.file, options.folder, options.pictures).items():
            print(f"{name}: {cost.seconds:.0f} s, {cost.peak:.2f} GB of memory")
        report_disk(options.folder, options.pictures)
