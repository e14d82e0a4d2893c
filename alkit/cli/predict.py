"""Classify a folder of images. class and confidence are among the inlier classes, whatever outlier_probability is."""

import argparse
from pathlib import Path

from alkit.cli.project_arguments import add_overwrite, is_project, project_parser
from alkit.errors import AlkitError
from alkit.io import console


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("predict", __doc__, or_run=True)
    parser.add_argument("images", type=Path, help="the folder of images")
    parser.add_argument(
        "--output", type=Path, default=Path("predictions.csv"), help="the CSV file (default: predictions.csv)"
    )
    add_overwrite(parser)
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    from alkit.io.outputs import check_output
    from alkit.labeling.project import Project

    project = Project(options.project) if is_project(options.project) else None
    (project.check_output if project else check_output)(options.output, options.overwrite)
    import torch

    from alkit.data.folders import usable_images
    from alkit.data.inputs import FileInputs
    from alkit.inference.saved_model import load_model
    from alkit.io.tables import write_csv

    digests = usable_images(options.images)
    if not digests:
        raise AlkitError(f"There are no usable images in {options.images}.")
    source = project.model_file() if project else options.project
    model = load_model(source, "cuda" if torch.cuda.is_available() else "cpu")
    probs = model.predict(FileInputs(options.images, list(digests), 0, list(digests.values())))
    confidence, classes = torch.nn.functional.normalize(probs[:, : len(model.classes)].double(), p=1, eps=1e-300).max(1)
    rows = (
        (path, model.classes[label], round(share, 4), round(outlier, 4) if model.outlier_class else None)
        for path, label, share, outlier in zip(digests, classes.tolist(), confidence.tolist(), probs[:, -1].tolist())
    )
    write_csv(options.output, ["path", "class", "confidence", "outlier_probability"], rows)
    console.say(f"Wrote {len(digests):,} predictions to {options.output}.")
