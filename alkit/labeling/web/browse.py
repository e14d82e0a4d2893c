"""The Browse screen: all pictures, filtered or ranked, and each one's history and pixels."""

from typing import Annotated

import numpy as np
from fastapi import APIRouter, Body, Depends, HTTPException, Query, Response

from alkit.data.images import BadImage
from alkit.labeling.database import Pick
from alkit.labeling.database.browsing import answers_to
from alkit.labeling.explore.browsing import Filter, passing, predicted, sureness
from alkit.labeling.explore.catalog import MOST_FOLDERS
from alkit.labeling.explore.paging import Ordered
from alkit.labeling.explore.verdicts import places_in
from alkit.labeling.media.source import Folder
from alkit.labeling.task import UNSURE
from alkit.labeling.web.cards import cards_of, has_regions
from alkit.labeling.web.common import Id, IdInPath, InSession, slow
from alkit.labeling.web.pictures import KEPT_FOR
from alkit.labeling.web.replies import Card, Folders, HistoryRow, Listing, Suspect
from alkit.labeling.web.worker import PASS

router = APIRouter()
CARD_SIDE, ZOOM_SIDE, MOST_FRAMES = 256, 1600, 500
LARGE_CARD_SIDE = 384
"""For small subjects, in a project with regions."""
_TOO_FEW = "There are too few labels to tell which look wrong. That takes ten labels besides outliers."
_UNDER_WAY = "The model is going through all pictures. The list appears when it has finished."
_NO_MODEL = "There are no predictions yet. Label some pictures, then press Update predictions."


@router.get("/api/browse")
@slow
def browse(
    session: InSession,
    wanted: Annotated[Filter, Depends()],
    text: Annotated[str | None, Query(max_length=1000)] = None,
    like: Annotated[list[Id] | None, Query(max_length=200)] = None,
    at: Annotated[str | None, Query(pattern=r"^[01](\.\d+)?,[01](\.\d+)?$")] = None,
    bursts: bool = False,
    paged: bool = False,
    first: Id | None = None,
) -> Listing:
    """The ids that pass, in order. The page asks for the cards of those in sight.

    `at` is a spot "x,y" in the one picture of `like`. With `bursts`, only the first frame of each is listed.
    With `paged`, a large project gives one page: that which begins with the picture `first`, or where it would stand.
    """
    session.worker.wish_for_predictions()
    catalog, opinion, report = session.catalog(), session.opinion(), session.report()
    with session.project.read() as db:
        found = [Suspect(**suspect) for suspect in report.suspects or []] if wanted.suspect else []
        suspects = [suspect for suspect in found if db.label_of(suspect.id) == suspect.label]  # Not corrected since.
        ids = passing(db, catalog, catalog.ids(db), wanted, [suspect.id for suspect in suspects])
        ids, probs = predicted(db, ids, wanted, opinion)
        is_large, are_all = db.is_large(), len(ids) == db.picture_count()
    searched, limit = bool(text or like), ""
    if searched:
        spot = [float(value) for value in at.split(",")] if at else None
        ranked, limit = session.worker.rank(text, like or [], spot, ids if is_large and not are_all else None)
        ids = ranked[places_in(ids, ranked) >= 0 if is_large else np.isin(ranked, ids)]
    by_model = wanted.prediction is not None and not searched
    order = Ordered.by(ids, probs if by_model else None)
    with session.project.read() as db:
        if bursts:
            order = order.with_bursts_as_one(db)
        start, end, pages = 0, len(order.ids), list[tuple[int, int]]()
        if paged and is_large:
            if first is not None and searched:
                start = int(next(iter(np.flatnonzero(order.ids == first)), 0))
            elif first is not None:
                [score] = sureness(db, np.array([first]), opinion, wanted.prediction) if by_model else [0.0]
                start = order.place_of(first, score)
            start, end, pages = order.page_at(start)
        folders = [] if paged else catalog.folders(db)[:MOST_FOLDERS]
    shown, answers = order.ids[start:end].tolist(), catalog.answers
    note = _TOO_FEW if wanted.suspect and report.suspects is None else ""
    if wanted.needs_model and not report.model:
        note = _UNDER_WAY if PASS in report.jobs else _NO_MODEL
    return Listing(
        ids=shown,
        total=len(order.ids),
        start=start,
        pages=pages,
        limit=limit,
        folders=folders,
        changes=[(picture, *answers[picture]) for picture in shown if picture in answers],
        suspects=suspects,
        note=note,
    )


@router.get("/api/folders")
def folders(session: InSession) -> Folders:
    catalog = session.catalog()
    with session.project.read() as db:
        found = catalog.folders(db)
    return Folders(folders=found[:MOST_FOLDERS], more=len(found) > MOST_FOLDERS)


@router.post("/api/cards")
def cards(session: InSession, images: Annotated[list[Id], Body(embed=True, max_length=100_000)]) -> list[Card]:
    verdicts = session.opinion().about(np.array(list(dict.fromkeys(images)), np.int64))
    with session.project.read() as db:
        hidden, labels = {pick.id for pick in db.audit_picks() if not pick.label}, verdicts.labels(db.classes())
        opinions = {
            picture: (label, confidence)
            for picture, label, confidence in zip(verdicts.ids.tolist(), labels, verdicts.confidences.tolist())
            if label is not None and picture not in hidden
        }
        picks = []
        for image in db.pictures_of(images):
            label, confidence = opinions.get(image.id, (None, None))
            picks.append(Pick(image.id, image.path, "" if label is None else label or UNSURE, confidence))
        # An older project may have a class called 'unsure', so a decision's name does not tell whether it is one.
        return cards_of(db, picks, unsure={picture for picture, (label, _) in opinions.items() if not label})


@router.get("/api/burst/{image}")
def burst(session: InSession, image: IdInPath) -> list[Card]:
    """The other frames of a picture's burst, in the order of their capture. Of too many, the unanswered go first."""
    with session.project.read() as db:
        frames = [frame for frame in db.burst_frames([image]).get(image, []) if frame.id != image]
        kept = set(sorted(frames, key=lambda frame: bool(frame.label))[: MOST_FRAMES - 1])
        return cards_of(db, [Pick(frame.id, frame.path, "", None) for frame in frames if frame in kept])


@router.post("/api/suspects")
def find_suspects(session: InSession) -> None:
    session.worker.find_suspects()


@router.post("/api/retrain")
def retrain(session: InSession) -> None:
    session.worker.update_predictions()


@router.get("/api/history/{image}")
def history(session: InSession, image: IdInPath) -> list[HistoryRow]:
    with session.project.read() as db:
        rows, answers, replay = db.authored_history(image), answers_to(db, image), db.replay()
    history = []
    for (_, label, source, time, author), given in zip(rows, answers):
        known = replay.known([given] if given else [])
        asked, points = list(known.tags), [(name, x, y) for name, x, y in known.points]
        history.append(HistoryRow(label=label, source=source, time=time, author=author, asked=asked, points=points))
    return history


@router.get("/image/{image}")
@slow
def picture(session: InSession, image: IdInPath, large: bool = False, of: str | None = None) -> Response:
    """An id's own picture, or none. With the project's identity in `of`, the browser may keep it."""
    with session.project.read() as db:
        files, source = db.files_of(image), Folder(session.project.path, db.settings.root)
        card_side = LARGE_CARD_SIDE if has_regions(db) else CARD_SIDE
        value_range = db.settings.config["model"].get("value_range")
        if not files or of not in (None, session.identity(db)):
            raise HTTPException(404, "No such image.")
    try:
        jpeg = session.pictures.jpeg(image, source, files, ZOOM_SIDE if large else card_side, value_range)
    except BadImage as error:
        session.worker.scan_soon()
        raise HTTPException(404, str(error)) from error
    headers = {"Cache-Control": f"private, max-age={KEPT_FOR}"} if of else {}
    return Response(jpeg, media_type="image/jpeg", headers=headers)
