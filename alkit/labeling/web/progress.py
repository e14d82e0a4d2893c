"""The Progress screen: counts, the audit's figures, advice, and downloads."""

import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from alkit.errors import AlkitError
from alkit.labeling.audit.targets import Measure, Promise
from alkit.labeling.formats.datasets import Format
from alkit.labeling.status import contributions, counts_of
from alkit.labeling.web.common import InSession, slow
from alkit.labeling.web.notes import deciding_audit, warnings_of_this_thread
from alkit.labeling.web.replies import Progress
from alkit.labeling.web.session import Session

router = APIRouter(prefix="/api")
LONGEST_NOTE, ALL_NOTES = 400, 2800
Target = Annotated[float, Query(gt=0, lt=1)]


@router.get("/progress")
def progress(session: InSession) -> Progress:
    with session.project.read() as db:
        new_groups = (db.settings.assessment or {}).get("result", {}).get("new_groups")
        return Progress.model_validate(counts_of(db) | {"people": contributions(db), "new_groups": new_groups})


def _download(name: str, write: Callable[[Path], list[str] | None]) -> Response:
    """A file to save. Its header X-Notes lists, as JSON, what `write` returned or warned of."""
    folder = tempfile.mkdtemp()
    try:
        with warnings_of_this_thread() as warnings:
            notes = write(Path(folder, name)) or []
    except BaseException:
        shutil.rmtree(folder)
        raise
    headers = {"X-Notes": json.dumps(_shortened(notes + warnings))}
    cleanup = BackgroundTask(shutil.rmtree, folder)
    return FileResponse(Path(folder, name), headers=headers, filename=name, background=cleanup)


def _shortened(notes: list[str]) -> list[str]:
    """The notes that fit into a header, which a proxy may limit to 4 kB with all others."""
    notes = [note if len(note) <= LONGEST_NOTE else f"{note[:LONGEST_NOTE]}…" for note in notes]
    kept = sum(len(json.dumps(notes[: end + 1])) <= ALL_NOTES for end in range(len(notes)))
    return notes[:kept] + [f"The terminal has {len(notes) - kept} more note(s)."] * (kept < len(notes))


@router.get("/download/labels.csv")
def labels(session: InSession) -> Response:
    return _download("labels.csv", session.project.write_labels)


@router.get("/download/predictions.csv")
@slow
def predictions(
    session: InSession, precision: float | None = None, recall: float | None = None, all_labels: bool = False
) -> Response:
    """For a program that waits as long as it takes. The page orders them instead."""
    worker = session.worker
    return _download("predictions.csv", lambda path: worker.write_predictions(path, precision, recall, all_labels))


@router.post("/download/predictions.csv")
def order_predictions(
    session: InSession, precision: float | None = None, recall: float | None = None, all_labels: bool = False
) -> str:
    """Begin to write the predictions, which takes minutes for millions of pictures. Returns a ticket."""
    write = partial(session.worker.write_predictions, precision=precision, recall=recall, all_labels=all_labels)
    return session.prepared.order("predictions.csv", write)


@router.get("/download/prepared/{ticket}/notes")
def notes_on_prepared(session: InSession, ticket: str) -> list[str] | None:
    """The notes on a file that was ordered; null while it is being made."""
    notes = session.prepared[ticket].notes
    return notes.result() if notes.done() else None


@router.get("/download/prepared/{ticket}")
def prepared(session: InSession, ticket: str) -> Response:
    if notes_on_prepared(session, ticket) is None:
        raise AlkitError("That download is not ready yet.")
    file = session.prepared[ticket].file
    return FileResponse(file, filename=file.name)


def _promises(session: Session, measure: Measure, target: float) -> dict[str, Promise]:
    with session.project.read() as db:
        audit = deciding_audit(db, session.project.path)
    return audit.promises(measure, target) if audit else {}


@router.get("/thresholds")
def thresholds(session: InSession, measure: Measure, target: Target) -> dict[str, float | None]:
    """For each class, what the audit can vouch for; null where it cannot show the target."""
    return {name: promise.threshold for name, promise in _promises(session, measure, target).items()}


@router.get("/promises")
def promises(session: InSession, measure: Measure, target: Target) -> list[str]:
    """The same in words, with what the audit can show instead and how many more answers the target would take."""
    return [promise.text for promise in _promises(session, measure, target).values()]


@router.get("/download/model.{kind}")
@slow
def model(session: InSession, kind: Literal["pt", "onnx"], all_labels: bool = False) -> Response:
    return _download(f"model.{kind}", lambda path: session.worker.write_model(path, all_labels))


@router.get("/download/{format}.zip")
@slow
def dataset(session: InSession, format: Format) -> Response:
    def write(path: Path) -> None:
        session.project.export_dataset(path.with_suffix(""), format)
        shutil.make_archive(str(path.with_suffix("")), "zip", path.with_suffix(""))

    return _download(f"{format}.zip", write)
