"""Classify a folder of images. label is your answer where there is one, and else the model's decision."""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from alkit.cli.embed import add_devices
from alkit.cli.project_arguments import add_overwrite, is_project, project_parser
from alkit.errors import AlkitError, listing
from alkit.io import console

if TYPE_CHECKING:
    from alkit.labeling.learning.predictions import Prediction
    from alkit.training.crew import Crew

NAMED = 12
"""Labels whose predictions the summary counts."""


def add_model_choice(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument(
        "--all-labels", action="store_true", help="use a model that has also learned the audit's answers"
    )
    choice.add_argument("--audit", type=int, metavar="N", help="use the model that this audit measures")


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("predict", __doc__, or_run=True)
    parser.add_argument("images", help="a folder, a bucket's URL, or one shard or clip")
    parser.add_argument(
        "--output", type=Path, default=Path("predictions.csv"), help="the CSV file (default: predictions.csv)"
    )
    parser.add_argument("--probabilities", action="store_true", help="add a column p:NAME for each class")
    parser.add_argument("--folders", type=Path, metavar="DIR", help="a new folder that gets copies, sorted by label")
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--threshold", type=float, help="decide for a class from this probability on")
    target.add_argument("--precision", type=float, help="decide so that the audit shows this precision for each class")
    target.add_argument("--recall", type=float, help="decide so that the audit shows this recall for each class")
    add_model_choice(parser)
    parser.add_argument("--features", type=Path, help="for a model on your own embeddings: those of these images")
    parser.add_argument(
        "--frames-every",
        type=float,
        metavar="SECONDS",
        help="the time between the frames of a video (default: the project's, or 1)",
    )
    add_overwrite(parser)
    add_devices(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.training.crew import lead

    lead(partial(_predict, options), options.devices)


def _predict(options: argparse.Namespace, crew: "Crew") -> None:
    from alkit.inference.saved_model import model_file_at
    from alkit.io.files import file_digest
    from alkit.io.outputs import check_output
    from alkit.labeling.learning.predicting import Request, predict_with_file
    from alkit.labeling.learning.time_ranges import ranges_file, write_with_ranges
    from alkit.labeling.project import Project

    names = ("precision", "recall", "threshold", "probabilities", "folders", "features", "frames_every")
    wishes = {name: getattr(options, name) for name in names}
    if in_project := is_project(options.project):
        project = Project(options.project, scan_once=True)
        project.check_output(options.output, options.overwrite)
        rows = project.predictions(Request(options.images, **wishes), options.all_labels, options.audit, crew)
    elif options.all_labels or options.audit is not None:
        raise AlkitError("--all-labels and --audit choose among the models of a project.")
    else:
        check_output(options.output, options.overwrite)
        rows = predict_with_file(options.project, Request(options.images, **wishes), crew)
    check_output(ranges_file(options.output), options.overwrite)
    labels, sources = Counter[str](), Counter[str]()

    def counted() -> Iterator["Prediction"]:
        for row in rows:
            labels[row.label] += 1
            sources[row.source] += 1
            yield row

    of_ranges = write_with_ranges(options.output, counted(), options.images)
    if not in_project:
        file = model_file_at(options.project)
        console.say(f"This uses model {file_digest(file)[:12]}, in {file}.")
    commonest = labels.most_common()
    counts = [f"{count:,} {name}" for name, count in sorted(commonest[:NAMED]) + commonest[NAMED:]]
    own = f" {sources['answer']:,} of these are your answers." if sources["answer"] else ""
    if in_part := sources["answer+model"]:
        own += f" In {in_part:,}, the model has filled in the tags that you were not asked."
    console.say(f"Wrote {labels.total():,} predictions to {options.output}: {listing(counts, NAMED)}.{own}")
    if of_ranges:
        console.say(of_ranges)
    if options.folders:
        console.say(f"Sorted copies of the images into {options.folders}.")
