"""Show a project's counts, an accuracy estimate, and the labels that look wrong."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import Any

from alkit.cli.project_arguments import project_parser
from alkit.errors import listing
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("status", __doc__)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quick", action="store_true", help="counts only, without cross-validation")
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.labeling.project import Project

    with redirect_stdout(sys.stderr):  # Progress must not end up in the JSON.
        status = Project(options.project).status(assess=not options.quick)
    if options.json:
        print(json.dumps(status, indent=1))
    else:
        _show(status, options.quick)


def _show(status: dict[str, Any], quick: bool) -> None:
    counts = ("images", "copies", "labeled", "skipped", "unlabeled", "pending")
    shown = [f"{status[name]:,} {name}" for name in counts if status[name] or name not in ("copies", "skipped")]
    console.say(", ".join(shown) + (f" in batch {status['batches']}" if status["batches"] else ""))
    console.table(["class", "labels"], list(status["classes"].items()))
    if status["recent_inlier_rate"] is not None:
        console.say(f"Inlier rate of the last answered batch: {status['recent_inlier_rate']:.2f}")
    if accuracy := status["accuracy"]:
        console.say(f"Accuracy estimate: {100 * accuracy['estimate']:.1f} % on {accuracy['labels']:,} labels.")
        console.say(f"  Method: {accuracy['method']}.\n  Bias: {accuracy['bias']}.")
    elif not quick:
        console.say("An accuracy estimate needs ten labeled inliers and a query that has trained on labels.")
    if suspects := [
        f"{s['path']}: {s['label']}, but looks like {s['suggestion']} ({s['confidence']:.2f})"
        for s in status["suspects"]
    ]:
        console.say("Labels that look wrong:\n  " + listing(suspects, 10, "\n  "))
    if unusable := [f"{path}: {problem}" for path, problem in status["unusable"].items()]:
        console.say("Files that are never queried:\n  " + listing(unusable, 10, "\n  "))
    if notes := [f"{path} {note}" for path, note in status["notes"].items()]:
        console.say("Files of which alkit had to choose what to show:\n  " + listing(notes, 5, "\n  "))
    if status["replaced"]:
        console.say(
            f"{status['replaced']:,} answered picture(s) were replaced by others. Their labels wait for their return."
        )
