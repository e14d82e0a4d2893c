"""The Browse screen: all pictures, filtered or ranked, and each one's history."""

import io
import threading
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body, Depends, HTTPException, Path as InPath, Query, Request, Response

from alkit.data.images import BadImage, open_image
from alkit.errors import AlkitError
from alkit.io import console
from alkit.labeling import search
from alkit.labeling.audit import audit_picks
from alkit.labeling.browsing import Filter, Opinions, names_today, passing
from alkit.labeling.catalog import Catalog
from alkit.labeling.database import Database
from alkit.labeling.session import Session
from alkit.labeling.web.common import Id, InSession, with_versions

router = APIRouter()
ImageId = Annotated[int, InPath(ge=0, lt=1 << 62)]
_text_model = threading.Lock()


def opinions_of(db: Database, session: Session, catalog: Catalog) -> Opinions:
    """Those on an audit's open pictures stay hidden, here too."""
    opinion, hidden = session.opinion, {pick.id for pick in audit_picks(db) if not pick.label}
    names = names_today(db, opinion.classes)
    key, known = (catalog, opinion, names, hidden), vars(session).get("opinions")
    if known is None or known[0][0] is not catalog or known[0][1] is not opinion or known[0][2:] != key[2:]:
        known = vars(session)["opinions"] = key, Opinions(catalog, opinion.ids, opinion.probs, names, hidden)
    return known[1]


@router.get("/api/browse")
def browse(
    session: InSession,
    wanted: Annotated[Filter, Depends()],
    text: Annotated[str | None, Query(max_length=1000)] = None,
    like: Annotated[list[Id] | None, Query(max_length=200)] = None,
) -> dict[str, Any]:
    """The ids that pass, in order. The page asks for the cards of those in sight."""
    catalog = session.catalog()
    with session.project.read() as db:
        opinions = opinions_of(db, session, catalog)
        mask = passing(db, catalog, opinions, wanted, [suspect["id"] for suspect in session.suspects])
    if text or like:
        places = _ranked(session, catalog, text, like or [])
    elif wanted.prediction is not None:
        places = np.argsort(-opinions.confidences, kind="stable")
    else:
        places = np.arange(len(mask))
    return {"ids": catalog.ids[places[mask[places]]].tolist(), "folders": catalog.folders[:2000]}


def _ranked(session: Session, catalog: Catalog, text: str | None, like: list[int]) -> Any:
    if (learning := session.learning) is None:
        raise AlkitError("The images are still being embedded. Search again when that is done.")
    if text:
        with _text_model:
            console.watched.set(session.tasks)
            scores = search.by_text(learning.space, text)
    elif rows := np.flatnonzero(np.isin(learning.ids, like)).tolist():
        scores = learning.space.likeness(rows)
    else:
        raise AlkitError("That image has no features yet.")
    places = catalog.places(learning.ids[np.argsort(-scores.numpy(), kind="stable")])
    return places[places >= 0]


@router.post("/api/cards")
def cards(
    session: InSession, images: Annotated[list[Id], Body(embed=True, max_length=100_000)]
) -> list[dict[str, Any]]:
    catalog = session.catalog()
    with session.project.read() as db:
        opinions, places = opinions_of(db, session, catalog), [p for p in catalog.places(images).tolist() if p >= 0]
        found = [
            {
                "id": int(catalog.ids[place]),
                "path": catalog.paths[place],
                "suggestion": opinions.decisions[place],
                "confidence": float(opinions.confidences[place]) if opinions.decisions[place] else None,
            }
            for place in places
        ]
        return with_versions(db, found)


@router.post("/api/suspects")
def find_suspects(session: InSession) -> None:
    session.find_suspects()


@router.post("/api/retrain")
def retrain(session: InSession) -> None:
    session.retrain()


@router.get("/api/history/{image}")
def history(session: InSession, image: ImageId) -> list[dict[str, str]]:
    with session.project.read() as db:
        return [dict(zip(("label", "source", "time", "author"), row[1:])) for row in db.authored_history(image)]


@router.get("/image/{image}")
def picture(
    request: Request, session: InSession, image: ImageId, large: bool = False, of: str | None = None
) -> Response:
    """`of` is the project's identity. With it the browser may keep the picture, since an id never changes its own."""
    with session.project.read() as db:
        path, value_range = db.path_of(image), db.get("config")["model"].get("value_range")
    side, buffer = 1600 if large else 256, io.BytesIO()
    if path is None or of not in (None, request.app.state.identity):
        raise HTTPException(404, "No such image.")
    try:  # Encoded again, so that the browser shows any format, and just as the model sees it.
        pixels = open_image(session.project.locate(path), side, value_range)
    except BadImage as error:
        raise HTTPException(404, str(error)) from error
    pixels.thumbnail((side, side))
    pixels.save(buffer, "jpeg", quality=92, subsampling=0)
    return Response(
        buffer.getvalue(), media_type="image/jpeg", headers={"Cache-Control": "private, max-age=600"} if of else {}
    )
