"""The Label and Audit screens: the project's state, answers, undo, and the next batch."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query, Request

from alkit.errors import AlkitError
from alkit.labeling import class_edits
from alkit.labeling.audit import audit_picks
from alkit.labeling.catalog import changes_since, last_answer
from alkit.labeling.database import OUTLIER, SKIP, UNANSWERED, Database, default_author
from alkit.labeling.web.common import Author, Conflict, Id, InSession, versions, with_versions

router = APIRouter(prefix="/api")
Tab = Annotated[str | None, Query(max_length=64)]


@router.get("/state")
def state(
    request: Request,
    session: InSession,
    tab: Tab = None,
    screen: Literal["label", "audit", "other"] = "label",
    since: Id | None = None,
) -> dict[str, Any]:
    """Every tab asks for this about once a second. With `since`, it also gets the answers after that one."""
    # Before the batch is read, so that "not busy" never comes with the old one.
    busy = {job: session.wants(job) for job in ("batch", "audit", "model", "suspects")}
    with session.project.read() as db:
        batch, audit = db.last_batch(), db.last_audit()
        number, picks = (
            (audit["number"] if audit else 0, audit_picks(db))
            if screen == "audit"
            else (batch.number if batch else 0, db.picks())
        )
        for name, claims in request.app.state.claims.items():
            if tab and name != screen:
                claims.leave(tab)
        owners = request.app.state.claims[screen].owners(tab, number, picks) if screen != "other" else {}
        hidden = db.audited() if screen == "label" else frozenset()  # Drawn for an audit while they were pending.
        cards = [
            (pick._replace(suggestion="", confidence=None) if pick.id in hidden else pick)._asdict()
            | {"elsewhere": owners.get(pick.id, tab) != tab}
            for pick in (picks if screen != "other" else [])
        ]
        return {
            "project": session.project.path.resolve().name,
            "identity": request.app.state.identity,
            "author": default_author(),
            "classes": db.get("classes"),
            "batch": batch.number if batch else 0,
            "audit": audit["number"] if audit else 0,
            "picks": with_versions(db, cards),
            "answer": last_answer(db),
            "action": db.last_action(),
            "changes": [] if since is None else changes_since(db, since),
            "model": session.opinion.stamp,
            "training": busy["batch"],
            "busy": busy,
            "doing": session.doing,
            "tasks": [vars(task) for task in list(session.tasks)],
            "error": session.error,
        }


@router.post("/leave")
def leave(request: Request, tab: Tab = None) -> None:
    for claims in request.app.state.claims.values():
        claims.leave(tab)


@router.post("/answers")
def answer(
    session: InSession,
    author: Author,
    images: Annotated[list[Id], Body(max_length=100_000)],
    label: Annotated[str | list[str], Body()],
    seen: Annotated[list[Id] | None, Body()] = None,
) -> dict[str, Any]:
    """One label, or one for each image. With `seen`, images that have had another answer since are left alone."""
    labels = [label] * len(images) if isinstance(label, str) else label
    if {len(labels), len(images if seen is None else seen)} != {len(images)}:
        raise AlkitError("There must be as many labels as images.")
    with session.project.write() as db:
        if unknown := set(labels) - {*db.get("classes"), OUTLIER, SKIP, *([UNANSWERED] if seen is not None else [])}:
            raise AlkitError(f"Unknown class '{min(unknown)}'.")
        if not all(map(db.path_of, images)):
            raise AlkitError("Unknown image. Reload the page.")
        now, taken, conflicts = versions(db, images), {}, []
        for place, (image, given) in enumerate(zip(images, labels)):
            unseen = seen is not None and seen[place] != now[image][1]
            if unseen and now[image][0] not in (given, UNANSWERED):
                conflicts.append({"id": image, "label": now[image][0], "author": _author_of(db, now[image][1])})
            elif now[image][0] != given or (unseen and given):  # An equal answer stands, should the first be undone.
                taken[image] = given
        action = db.begin_action("page", author, "answer") if taken else None
        if action:
            db.record(action, taken)
        session.last_answer_at = time.monotonic()
        return {"action": action, "conflicts": conflicts, "changes": _changes(db, images)}


def _author_of(db: Database, answer: int) -> str:
    query = "SELECT author FROM actions JOIN answers a ON a.action = actions.id WHERE a.id = ?"
    return db.connection.execute(query, [answer]).fetchone()[0]


def _changes(db: Database, images: list[int]) -> list[tuple[int, str, int]]:
    return [(image, *version) for image, version in versions(db, images).items()]


@router.post("/undo")
def undo(session: InSession, author: Author, action: Annotated[Id, Body(embed=True)]) -> dict[int, str]:
    with session.project.write() as db:
        session.last_answer_at = time.monotonic()
        return class_edits.undo(db, action, author)


@router.post("/next")
def next_batch(
    request: Request, session: InSession, tab: Tab = None, batch: Annotated[Id | None, Body(embed=True)] = None
) -> dict[str, Any]:
    """`batch` is the one that the caller means to end."""
    with session.project.read() as db:
        last = db.last_batch()
    if batch is not None and batch != (last.number if last else 0):
        raise Conflict("Someone has already started the next batch.")
    session.next_batch()
    return state(request, session, tab)


@router.post("/audit")
def start_audit(
    session: InSession, budget: Annotated[int, Body(ge=1, le=100_000)], audit: Annotated[Id, Body()]
) -> None:
    with session.project.read() as db:
        if audit != (db.last_audit() or {"number": 0})["number"]:
            raise Conflict("Someone has already started another audit.")
    session.start_audit(budget)
