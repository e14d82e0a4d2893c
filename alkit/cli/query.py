"""Train on the answers so far and write the next batch. While a batch is pending, write what is left of it."""

import argparse
from pathlib import Path

from alkit.cli.batch_files import check_batch_output, write_batch, write_open_tags
from alkit.cli.imports import import_for_good
from alkit.cli.project_arguments import add_overwrite, class_names, project_parser


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("query", __doc__)
    parser.add_argument("--budget", type=int, default=100, help="images in a new batch (default: 100)")
    parser.add_argument(
        "--output", type=Path, help="a .csv file, .json for Label Studio or .zip for CVAT (default: PROJECT/batch.csv)"
    )
    parser.add_argument("--new", action="store_true", help="start a new batch, and return what is pending to the pool")
    parser.add_argument(
        "--open",
        type=class_names,
        nargs="?",
        const=[],
        metavar="TAGS",
        help="instead: labeled pictures that were not asked these tags, as a,b (default: any)",
    )
    add_overwrite(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.labeling.project import Project

    project = Project(options.project, scan_once=True)
    output = options.output or project.path / "batch.csv"
    project.scan()
    check_batch_output(project, output, options.overwrite)
    if options.open is not None:
        write_open_tags(project, output, options.open, options.budget)
        return
    what = "pending" if project.pending() and not options.new else "new"
    if what == "new":
        import_for_good("alkit.labeling.learning.choosing")
    write_batch(project, output, project.query(options.budget, options.new), what)
