"""Train on the answers so far and write the next batch. While a batch is pending, write what is left of it."""

import argparse
from pathlib import Path

from alkit.cli.project_arguments import add_overwrite, project_parser
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("query", __doc__)
    parser.add_argument("--budget", type=int, default=100, help="images in a new batch (default: 100)")
    parser.add_argument(
        "--output", type=Path, help="a .csv file, .json for Label Studio or .zip for CVAT (default: PROJECT/batch.csv)"
    )
    parser.add_argument("--new", action="store_true", help="start a new batch, and return what is pending to the pool")
    add_overwrite(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.io.tables import write_csv
    from alkit.labeling.formats.cvat import write_cvat
    from alkit.labeling.formats.label_studio import write_label_studio
    from alkit.labeling.project import Project

    project = Project(options.project)
    output = options.output or project.path / "batch.csv"
    kind = output.suffix.lower()
    project.scan()
    beside = {".json": ".config.xml", ".zip": ".labels.json"}
    for path in [output, *([output.with_suffix(beside[kind])] if kind in beside else [])]:
        project.check_output(path, options.overwrite)
    before = project.pending()
    picks = project.query(options.budget, options.new)
    if kind == ".json":
        console.say(f"Labeling config: {write_label_studio(output, picks, project.classes, project.root)}")
    elif kind == ".zip":
        console.say(f"Labels for the task: {write_cvat(output, picks, project.classes, project.locate)}")
    else:
        write_csv(output, ["path", "suggestion", "confidence"], ((p.path, p.suggestion, p.confidence) for p in picks))
    if not picks:
        console.say("Every image has been answered.")
        return
    console.say(
        f"Wrote {len(picks):,} {'pending' if picks == before and not options.new else 'new'} images to {output}."
    )
    step = "Export the answers" if kind in (".json", ".zip") else "Add a label column"
    console.say(f"{step}, then run `alkit teach {project.path} FILE`.")
