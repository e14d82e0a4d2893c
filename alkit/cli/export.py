"""Write the labels or the model of a project or run. A project's model is trained first if it is out of date."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from alkit.cli.project_arguments import is_project, project_parser
from alkit.errors import AlkitError
from alkit.io import console
from alkit.io.files import atomic


def arguments() -> argparse.ArgumentParser:
    parser = project_parser("export", __doc__, or_run=True)
    parser.add_argument("--labels", type=Path, help="a CSV file of the labels")
    parser.add_argument(
        "--history", type=Path, help="a CSV file of every answer a project was given, with source and time"
    )
    parser.add_argument("--folders", type=Path, help="a new folder that gets copies of the labeled images, by class")
    parser.add_argument("--onnx", type=Path, help="the model as ONNX, checked with onnxruntime")
    parser.add_argument("--weights", type=Path, help="the model as a file for alkit.load_model")
    return parser


def run(args: list[str]) -> None:
    options = arguments().parse_args(args)
    outputs = [options.labels, options.history, options.folders, options.onnx, options.weights]
    if not any(outputs):
        raise AlkitError("Say what to export: --labels, --history, --folders, --onnx or --weights.")
    from alkit.io.tables import write_csv
    from alkit.labeling.project import Project
    from alkit.runs.folder import RunFolder

    if project := Project(options.project) if is_project(options.project) else None:
        root = project.root
        labels = [(image.path, image.label) for image in project.labels()]
        files = [project.locate(path, root) for path, _ in labels]
    else:
        run = RunFolder(options.project)
        labels = [*run.info()["initial"], *(answer for record in run.records() for answer in record.answers or [])]
        root = Path(run.config()["data"]["init_args"].get("root") or ".").expanduser()
        files = [root / path for path, _ in labels]
    if options.history:
        with Project(options.project).read() as db:
            write_csv(options.history, ["path", "label", "source", "time"], db.history())
    if options.labels:
        write_csv(options.labels, ["path" if project else "id", "label"], labels)
    if options.folders:
        _copy_by_class(labels, files, options.folders)
    if options.onnx or options.weights:
        from alkit.data.inputs import FileInputs
        from alkit.inference.onnx_export import export_onnx
        from alkit.inference.saved_model import load_model

        source = project.model_file() if project else options.project / "model.pt"
        model = load_model(source)
        if options.weights:
            with atomic(options.weights) as file:
                file.write(source.read_bytes())
        if options.onnx:
            sample = [str(file.absolute()) for file in files[:8] if file.is_file() and model.input_shape[0] == 3]
            difference = export_onnx(model, options.onnx, FileInputs(root, sample, 0) if sample else None)
            console.say(f"onnxruntime agrees with alkit's probabilities to {difference:.1e}.")
    console.say(f"Wrote {', '.join(str(path) for path in outputs if path)}.")


def _copy_by_class(labels: Sequence[tuple[str, str]], files: Sequence[Path], folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise AlkitError(f"{folder} is not empty. An old copy could stay under a class that was corrected since.")
    present = [(path, label, file) for (path, label), file in zip(labels, files) if file.is_file()]
    if not present:
        raise AlkitError("None of the labeled images is a file that can be found, so there is nothing to copy.")
    if len(present) < len(files):
        console.warn(f"{len(files) - len(present):,} labeled image(s) are gone and were not copied.")
    for path, label, file in present:
        name = (
            quote(label, safe=" ").replace(".", "%2E")
            if "/" in label or "\\" in label or label.startswith(".")
            else label
        )
        target = folder.joinpath(name, *(part.lstrip(".") or "_" for part in path.split("/")))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)
