"""Tasks for Label Studio, and the answers in its exports."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from xml.etree import ElementTree

from alkit.errors import AlkitError
from alkit.io.files import write_text
from alkit.labeling.database import OUTLIER, SKIP, Pick
from alkit.labeling.formats.entry import Entry


def write_label_studio(path: Path, picks: Sequence[Pick], classes: Sequence[str], root: Path) -> Path:
    """Write the tasks, and beside them the labeling config, whose path is returned."""
    tasks = []
    for pick in picks:
        task: dict[str, Any] = {
            "data": {"image": f"/data/local-files/?d={quote(f'{root.name}/{pick.path}')}", "alkit_id": pick.path}
        }
        if pick.suggestion:
            result = {
                "from_name": "label",
                "to_name": "photo",
                "type": "choices",
                "value": {"choices": [pick.suggestion]},
            }
            task["predictions"] = [{"model_version": "alkit", "score": pick.confidence, "result": [result]}]
        tasks.append(task)
    write_text(path, json.dumps(tasks, indent=1))
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name="photo", value="$image")
    choices = ElementTree.SubElement(view, "Choices", name="label", toName="photo", choice="single")
    for name in [*classes, OUTLIER]:
        ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    config = path.with_suffix(".config.xml")
    write_text(config, ElementTree.tostring(view, "unicode"))
    return config


def read_label_studio(text: str, path: Path) -> list[Entry]:
    """A JSON or JSON-MIN export."""
    try:
        tasks = json.loads(text)
        tasks = [tasks] if isinstance(tasks, dict) else tasks
        return [
            entry for number, task in enumerate(tasks, 1) for entry in _task(task, f"task {task.get('id', number)}")
        ]
    except (json.JSONDecodeError, AttributeError, KeyError, TypeError, RecursionError) as error:
        raise AlkitError(
            f"{path} is damaged or is not a Label Studio export: {type(error).__name__}: {error}"
        ) from error


def _task(task: dict[str, Any], where: str) -> Iterator[Entry]:
    if not isinstance(task.get("data"), dict):
        yield from flat_record(task, where)
        return
    for annotation in task.get("annotations") or task.get("completions") or []:  # Never its predictions.
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            yield _vote(task["data"], SKIP, where)
            continue
        results = [result for result in annotation.get("result") or [] if result.get("type") == "choices"]
        if len(controls := {result.get("from_name") for result in results}) > 1 or "label" in controls:
            results = [result for result in results if result.get("from_name") == "label"]
        yield from (_vote(task["data"], choice, where) for result in results for choice in result["value"]["choices"])


def flat_record(record: dict[str, Any], where: str) -> Iterator[Entry]:
    """A row of a JSON-MIN or CSV export. 'choice' is what Label Studio's own template calls the control."""
    label = record.get("label", record.get("choice"))
    if isinstance(label, str) and label.startswith('{"choices"'):
        try:
            label = json.loads(label)
        except json.JSONDecodeError:
            raise AlkitError(f"{where}: cannot read the choices {label}") from None
    for choice in label["choices"] if isinstance(label, dict) else label if isinstance(label, list) else [label]:
        if choice not in (None, ""):
            yield _vote(record, choice, where)


def _vote(data: dict[str, Any], label: Any, where: str) -> Entry:
    if known := data.get("alkit_id") or data.get("path"):
        return Entry(where, str(known), str(label), vote=True)
    url = str(data.get("image", ""))
    if upload := re.search(r"upload/\d+/(?:[0-9a-f]{8}-)?([^/?]+)", url):
        url = upload[1]
    return Entry(where, unquote(url.partition("?d=")[2] or url), str(label), vote=True, partial=True)
