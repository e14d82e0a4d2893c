"""The Classes screen."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body

from alkit.labeling.class_edits import ClassEditor
from alkit.labeling.web.common import Author, Conflict, InSession

router = APIRouter(prefix="/api")


@router.get("/classes")
def classes(session: InSession) -> dict[str, Any]:
    with session.project.read() as db:
        execute, descriptions = db.connection.execute, db.get("descriptions") or {}
        counts = dict(
            execute(
                "SELECT label, count(*) FROM pictures WHERE label != '' "
                "AND id IN (SELECT picture FROM files) GROUP BY label"
            )
        )
        edits = execute(
            "SELECT source, time, author FROM actions WHERE kind = 'classes' OR source LIKE 'undo %' "
            "ORDER BY id DESC LIMIT 20"
        )
        return {
            "classes": [
                {"name": n, "labels": counts.get(n, 0), "description": descriptions.get(n, "")}
                for n in db.get("classes")
            ],
            "edits": [dict(zip(("what", "time", "author"), row)) for row in edits],
        }


@router.post("/classes")
def edit(
    session: InSession,
    author: Author,
    edit: Annotated[Literal["add", "rename", "describe", "merge", "remove"], Body()],
    name: Annotated[str, Body(max_length=1000)],
    other: Annotated[str, Body(max_length=5000)] = "",
    seen: Annotated[list[str] | None, Body()] = None,
) -> dict[str, int]:
    """`other`: the new name, the description, or the class to merge into. `seen`: the classes on the screen."""
    with session.project.write() as db:
        if edit != "add" and seen not in (None, db.get("classes")):
            raise Conflict("Someone has changed the classes meanwhile. Look again, and repeat the edit.")
        return {
            "action": getattr(ClassEditor(db, author), edit)(*([name] if edit in ("add", "remove") else [name, other]))
        }
